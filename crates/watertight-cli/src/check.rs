//! `watertight check`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use watertight::Config;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The TOML file
    file: PathBuf,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let config = Config::from_file(&args.file)?;
    for origin in config.origins()? {
        writeln!(io::stdout(), "{}", origin.origin())?;
    }
    Ok(ExitCode::SUCCESS)
}
