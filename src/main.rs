//! The `turntree` command.

fn main() -> std::process::ExitCode {
    turntree::cli::run(std::env::args_os()).into()
}
