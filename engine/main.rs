//! The `engine` program, with the connectors that ship with it.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Freed memory that the allocator keeps is quicker to use again, but counts against `--memory`.
fn keep_freed_memory(milliseconds: u16) {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, milliseconds.into());
}

fn main() -> std::process::ExitCode {
    keep_freed_memory(100);
    engine_cli::main(&engine_cli::built_in(), || keep_freed_memory(0))
}
