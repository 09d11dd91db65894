//! The `turntree` command.

/// Saves and imports make many small allocations, often freed by another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    turntree::cli::run(std::env::args_os()).into()
}
