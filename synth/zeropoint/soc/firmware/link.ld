/* One image at the start of the main RAM. It holds its zeros too, so nothing needs clearing. */
ENTRY(start)

SECTIONS {
    . = @main_ram@;
    .text : { KEEP(*(.text.start)) *(.text .text.*) }
    .data : { *(.rodata* .srodata* .data* .sdata* .sbss* .bss* COMMON) }
    .noinit (NOLOAD) : { *(.noinit) }
    image_end = .;
    stack_top = @stack_top@;
    /DISCARD/ : { *(.eh_frame*) }
}
