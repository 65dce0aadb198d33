//! The `engine` program, with the connectors that ship with it.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    engine_cli::main(&engine_cli::built_in())
}
