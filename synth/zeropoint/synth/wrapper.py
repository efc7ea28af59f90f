"""A top level for timing: four pins, with a register on every port of the design."""

from zeropoint.synth.designs import Design

TOP = "timing_wrapper"

_TEMPLATE = """\
// Every input comes from a shift register and every output reaches `serial_out`, so that
// synthesis can remove nothing and every path starts and ends at a register.
module {top} (input wire clk, input wire reset, input wire serial_in, output wire serial_out);
  reg [1:0] rst;
  reg [{inputs}:0] inputs;
  wire [{outputs}:0] outputs;
  reg [{outputs}:0] sampled;
  reg [{third}:0] signature;
  always @(posedge clk) begin
    rst <= {{rst[0], reset}};
    inputs <= {{inputs, serial_in}};
    sampled <= outputs;
    signature <= (signature << 1) ^ {folded};
  end
  assign serial_out = signature[{third}];
{unused}  {design} wrapped (
    {connections}
  );
endmodule
"""


def timing_wrapper(design: Design) -> str:
    """The probe is left open, as in a finished FPGA design."""
    used = {"inputs": 0, "outputs": 0}
    connections = [".clk(clk)", ".rst(rst[1])"]
    for port in design.ports():
        if not port.name.startswith("probe_"):
            vector = "inputs" if port.is_input else "outputs"
            connections.append(f".{port.name}({vector}[{used[vector]} +: {port.width}])")
            used[vector] += port.width
    third = -(-used["outputs"] // 3)
    spare = 3 * third - used["outputs"]
    return _TEMPLATE.format(
        top=TOP,
        design=design.top,
        inputs=used["inputs"] - 1,
        outputs=3 * third - 1,
        third=third - 1,
        folded=" ^ ".join(f"sampled[{part * third} +: {third}]" for part in range(3)),
        unused=f"  assign outputs[{used['outputs']} +: {spare}] = 0;\n" if spare else "",
        connections=",\n    ".join(connections),
    )
