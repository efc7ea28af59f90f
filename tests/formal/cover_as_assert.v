// For Yosys's techmap. ABC has no covers; it reaches one by failing to prove that it cannot.
module \$cover (input A, EN);
  \$assert _TECHMAP_REPLACE_ (.A(!A), .EN(EN));
endmodule
