//! `watertight check`: finds what a program would find at start-up, without sending anything.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use watertight::{Client, Config};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The TOML file
    file: PathBuf,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let config = Config::from_file(&args.file)?;
    let limits = config.describe()?;
    // Building a client is what reads the TLS files.
    Client::from_config(config).with_context(|| args.file.display().to_string())?;
    writeln!(io::stdout(), "# The file is valid. In force:\n\n{limits}")?;
    Ok(ExitCode::SUCCESS)
}
