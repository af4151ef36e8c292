//! The `watertight` binary: one module for each subcommand.

mod address;
mod admin;
mod allocator;
mod attach;
mod check;
mod demo;
mod run;
mod serve;
mod sidecar;
mod stats;
mod suggest;
mod watch;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// One connection pool per origin, so that a stalled API cannot hold up the others.
#[derive(Parser)]
#[command(name = "watertight", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an experiment against real servers on loopback, beside ordinary clients
    Demo(demo::DemoArgs),
    /// Give programs in any language the same pools, as a sidecar
    Serve(serve::ServeArgs),
    /// Run a program with a sidecar of its own, and print the stats when it ends
    Run(run::RunArgs),
    /// Check a configuration file, and print the limits in force
    Check(check::CheckArgs),
    /// Show a running sidecar's pools
    Stats(stats::StatsArgs),
    /// Print a configuration that is sized from what a running sidecar has seen
    Suggest(suggest::SuggestArgs),
    /// Find or start the sidecar that this user's processes share, and print its sockets
    #[command(hide = true)]
    Attach(attach::AttachArgs),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Demo(args) => demo::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Stats(args) => stats::run(&args),
        Command::Suggest(args) => suggest::run(&args),
        Command::Attach(args) => attach::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        // As in `watertight demo | head`, the reader has seen enough.
        let io_error = error.downcast_ref::<io::Error>();
        if io_error.is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("watertight: {error:#}");
        }
        ExitCode::FAILURE
    })
}
