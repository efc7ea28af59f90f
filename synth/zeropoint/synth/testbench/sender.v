  integer @stream@_sent;
  reg @stream@_offers;
  assign @stream@_tvalid = !rst && @stream@_offers && @stream@_sent < @beats@;
  assign @stream@_tdata = @stream@_tvalid ? @stream@_hex[@stream@_sent] : 0;
  always @(posedge clk) begin
    if (!@stream@_tvalid || @stream@_tready) @stream@_offers <= $random % 8 != 0;
    if (@stream@_tvalid && @stream@_tready) @stream@_sent <= @stream@_sent + 1;
    if (rst) {@stream@_offers, @stream@_sent} <= 0;
  end
