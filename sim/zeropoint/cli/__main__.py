from zeropoint.cli.main import main

main()
