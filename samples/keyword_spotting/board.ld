/* 128 kB of flash and 64 kB of RAM. The stack has whatever RAM the data leaves. */
MEMORY {
  flash (rx) : ORIGIN = 0x00000000, LENGTH = 128K
  ram (rw) : ORIGIN = 0x20000000, LENGTH = 64K
}

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
  .ARM.exidx : { *(.ARM.exidx*) } > flash
  .data : { data_begin = .; *(.data*) data_end = .; } > ram AT > flash
  .bss : { *(.bss*) . = ALIGN(4); stack_limit = .; } > ram
  data_in_flash = LOADADDR(.data);
  stack_top = ORIGIN(ram) + LENGTH(ram);
}
