"""A program as C: the compiler makes the host's steps, and the driver writes them."""

from zeropoint.compiler.host.lowering import NoKernelError, lower_host
from zeropoint.driver.program import refusal, source_of
from zeropoint.program.host_code import HostCode
from zeropoint.program.program import Program


def host_code(program: Program) -> HostCode:
    try:
        return lower_host(program)
    except NoKernelError as error:
        raise refusal(program, error.origin, error) from None


def program_source(program: Program, name: str) -> str:
    return source_of(program, host_code(program), name)
