"""RAMs as modules of their own, one for each size, which a user can swap for macros."""

from dataclasses import dataclass

# The simple dual-port form with one clock, from which FPGA tools infer a block RAM.
_MODULE = """\
// {depth} words of {width} bits. A word that is read in the cycle that writes it may be anything:
// the design never uses one. Define {macro} to supply this module yourself.
`ifndef {macro}
module {module} (
  input  wire clk,
  input  wire {enables}write_enable,
  input  wire [{address_top}:0] write_address,
  input  wire [{data_top}:0] write_data,
  input  wire read_enable,
  input  wire [{address_top}:0] read_address,
  output reg  [{data_top}:0] read_data
);
  (* no_rw_check = 1 *)
  reg [{data_top}:0] words [0:{last}];
{writes}
  always @(posedge clk) if (read_enable) read_data <= words[read_address];
endmodule
`endif
"""
_WRITE = "  always @(posedge clk) if (write_enable) words[write_address] <= write_data;"
_LANE_WRITES = """\
  integer lane;
  always @(posedge clk)
    for (lane = 0; lane < {lanes}; lane = lane + 1)
      if (write_enable[lane]) words[write_address][{bits} * lane +: {bits}] <= \
write_data[{bits} * lane +: {bits}];"""


@dataclass(frozen=True, order=True)
class Ram:
    """One write port and one read port, whose data comes a cycle after its address."""

    depth: int
    width: int
    enables: int = 1  # each for an equal part of the word

    @property
    def address_bits(self) -> int:
        return max((self.depth - 1).bit_length(), 1)

    def module(self, top: str) -> str:
        lanes = f"_in_{self.enables}_lanes" * (self.enables > 1)
        return f"{top}_ram_{self.depth}x{self.width}{lanes}"

    def macro(self, top: str) -> str:
        """The `define that leaves the module out."""
        return self.module(top).upper()

    def verilog(self, top: str) -> str:
        lanes = _LANE_WRITES.format(lanes=self.enables, bits=self.width // self.enables)
        return _MODULE.format(
            module=self.module(top),
            macro=self.macro(top),
            depth=self.depth,
            width=self.width,
            last=self.depth - 1,
            address_top=self.address_bits - 1,
            data_top=self.width - 1,
            enables=f"[{self.enables - 1}:0] " * (self.enables > 1),
            writes=lanes if self.enables > 1 else _WRITE,
        )
