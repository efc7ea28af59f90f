// The requantizer's arithmetic. Its pipeline has no feedback, so one beat stands for all: it
// enters in cycle 0, with any data in the registers, and any beats follow it. Nothing stalls.

// The nearest number with 24 significant bits, ties to even: what float32 keeps.
function automatic [73:0] keep_24_bits(input [73:0] value);
  reg [73:0] dropped, half, rest;
  integer n;
  begin
    for (n = 0; n < 74; n = n + 1) dropped[n] = (value >> n + 24) != 0;
    half = dropped ^ dropped >> 1;
    rest = value & dropped;
    keep_24_bits = value & ~dropped;
    if (rest > half || rest == half && value & half << 1) keep_24_bits = keep_24_bits + (half << 1);
  end
endfunction

function automatic signed [73:0] negated_if(input negative, input signed [73:0] value);
  negated_if = negative ? -value : value;
endfunction

function automatic signed [73:0] as_float32(input signed [73:0] value);
  as_float32 = negated_if(value < 0, keep_24_bits(negated_if(value < 0, value)));
endfunction

localparam TO_EVEN = 0, UPWARD = 1, AWAY_FROM_ZERO = 2;

// value / 2**shift to the nearest integer.
function automatic signed [73:0] nearest(input signed [73:0] value, input [5:0] shift, input [1:0] ties);
  reg signed [73:0] floor;
  reg [73:0] one, twice_the_rest;
  reg tie_goes_up;
  begin
    floor = value >>> shift;
    one = 74'd1 << shift;
    twice_the_rest = (value & one - 1) << 1;
    tie_goes_up = ties == UPWARD || (ties == TO_EVEN ? floor[0] : value >= 0);
    nearest = floor + (twice_the_rest > one || twice_the_rest == one && tie_goes_up);
  end
endfunction

localparam SINGLE_EVEN = 0, SINGLE_UP = 1, DOUBLE = 2, FLOAT = 3, FLOAT_ZERO_POINT_FIRST = 4;

// The block with its multiplier cut out: `product` takes the place of what it computed.
module one_beat(
  input clk, input [87:0] beat, other_beat, input [63:0] product,
  output reg [4:0] cycle = 0, output [`RESULT_BITS-1:0] code, output valid,
  output [31:0] magnitude, multiplier, output [63:0] computed
);
  zeropoint_requant block(
    .clk, .rst(1'b0), .s_axis_tdata(cycle == 0 ? beat : other_beat), .s_axis_tvalid(1'b1),
    .m_axis_tdata(code), .m_axis_tvalid(valid), .m_axis_tready(1'b1),
    .magnitude, .multiplier, .product(computed), .\product.i (product));
  always @(posedge clk) cycle <= cycle + (cycle != 31);
endmodule

// Before the multiplier: it gets the accumulator's magnitude, as a float32 in the float modes.
module requant_operands(input clk, input [87:0] other_beat);
  (* anyconst *) reg [87:0] beat;
  wire [4:0] cycle;
  wire [31:0] magnitude, multiplier;
  one_beat run(.clk, .beat, .other_beat, .product(64'd0), .cycle, .magnitude, .multiplier);

  wire [2:0] rounding = beat[72:70];
  wire [73:0] exact = negated_if(beat[31], $signed(beat[31:0]));
  wire [73:0] wanted = rounding >= FLOAT ? keep_24_bits(exact) : exact;
  always @* if (cycle == `OPERAND_STAGE && rounding <= FLOAT_ZERO_POINT_FIRST) begin
    right: assert (magnitude == wanted && multiplier == beat[63:32]);
    rounded_up: cover (magnitude > exact);
  end
endmodule

// After the multiplier: the code is the rule's, for every product, shift, sign and zero point.
module requant_rounding #(parameter [2:0] ROUNDING = 0) (
  input clk, input [87:0] other_beat, input [63:0] other_product
);
  (* anyconst *) reg [63:0] operands;
  (* anyconst *) reg [62:0] product;
  (* anyconst *) reg [7:0] zero_point;
  (* anyconst *) reg [5:0] shift;
  (* anyconst *) reg is_signed;
  wire [87:0] beat = {is_signed, zero_point, ROUNDING, shift, operands};
  wire twice = ROUNDING == DOUBLE && shift > 31;
  wire [63:0] raised = product + (twice ? 64'd1 << 30 : 0);  // as multiplier.v shows it to be
  wire [4:0] cycle;
  wire [`RESULT_BITS-1:0] code;  // above its 8 bits, the core's requantizer gives 16 more
  wire valid;
  one_beat run(
    .clk, .beat, .other_beat, .product(cycle == `PRODUCT_STAGE ? raised : other_product),
    .cycle, .code, .valid);

  wire [73:0] kept = ROUNDING >= FLOAT ? keep_24_bits(product) : product;
  wire signed [73:0] value = negated_if(operands[31], kept);
  wire signed [73:0] offset = $signed({is_signed && zero_point[7], zero_point});
  reg signed [73:0] rounded;
  always @* case (ROUNDING)
    SINGLE_EVEN: rounded = nearest(value, shift, TO_EVEN) + offset;
    SINGLE_UP: rounded = nearest(value, shift, UPWARD) + offset;
    DOUBLE: rounded = offset + (twice
      ? nearest(nearest(value, 31, UPWARD), shift - 31, AWAY_FROM_ZERO)
      : nearest(value, shift, UPWARD));
    FLOAT: rounded = nearest(value, shift, TO_EVEN) + offset;
    default: rounded = nearest(as_float32(value + (offset << shift)), shift, TO_EVEN);
  endcase
  wire signed [73:0] lowest = is_signed ? -128 : 0, highest = is_signed ? 127 : 255;
  wire [7:0] in_8_bits = rounded < lowest ? lowest : rounded > highest ? highest : rounded;
  wire [15:0] in_16_bits = rounded < -32768 ? -32768 : rounded > 32767 ? 32767 : rounded;
  wire [`RESULT_BITS-1:0] wanted = {in_16_bits, in_8_bits};

  // One assertion for each shift: the solver is much faster on them than on their sum.
  for (genvar n = 0; n < 64; n++) begin : by_shift
    always @* if (cycle == 15 && shift == n) assert (valid && code == wanted);
  end

  wire on_a_tie = shift > 31 && (product << 64 - shift) == 64'd1 << 63;
  always @* if (cycle == 15) begin
    negative_tie: cover (valid && on_a_tie && value < 0 && rounded > lowest && rounded < highest);
    saturated: cover (valid && rounded > highest && code[7:0] == 127);
  end
endmodule
