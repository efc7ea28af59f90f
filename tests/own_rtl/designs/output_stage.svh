// One output register: `advance` says that it can take a result, and `take` that a beat comes in.
`ifdef READY
    wire advance = !out_valid || out_ready || fault == 2;
    assign in_ready = advance;
    wire careless = 0;
`else
    wire advance = 1;
    wire careless = fault == 2;
`endif
    wire take = in_valid && advance;
