"""RAMs as modules of their own, one for each size, which a user can swap for macros."""

from dataclasses import dataclass

_MODULE = """\
// {depth} words of {width} bits. Define {macro} to supply this module yourself.
`ifndef {macro}
module {module} (
  input  wire clk,
  input  wire write_enable,
  input  wire [{address_top}:0] write_address,
  input  wire [{data_top}:0] write_data,
  input  wire read_enable,
  input  wire [{address_top}:0] read_address,
  output reg  [{data_top}:0] read_data
);
  (* no_rw_check = 1 *)
  reg [{data_top}:0] words [0:{last}];
  always @(posedge clk) if (write_enable) words[write_address] <= write_data;
  always @(posedge clk) if (read_enable) read_data <= words[read_address];
endmodule
`endif
"""


@dataclass(frozen=True, order=True)
class Ram:
    """One write port and one read port, whose data comes a cycle after its address."""

    depth: int
    width: int

    @property
    def address_bits(self) -> int:
        return max((self.depth - 1).bit_length(), 1)

    def module(self, top: str) -> str:
        return f"{top}_ram_{self.depth}x{self.width}"

    def macro(self, top: str) -> str:
        """The `define that leaves the module out."""
        return self.module(top).upper()

    def verilog(self, top: str) -> str:
        return _MODULE.format(
            module=self.module(top),
            macro=self.macro(top),
            depth=self.depth,
            width=self.width,
            last=self.depth - 1,
            address_top=self.address_bits - 1,
            data_top=self.width - 1,
        )
