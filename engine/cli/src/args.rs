//! The commands and their flags.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};
use engine_manifest::Backfill;
use engine_runtime::LEAST_MEMORY;

/// Moves tables between databases and files, as manifests describe.
#[derive(Parser)]
#[command(name = "engine", version)]
#[command(after_help = "Exit codes: 0 all succeeded, 1 a job failed, 2 the manifests or the arguments are wrong.")]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check everything that needs no connection and no secret
    Validate(Manifests),
    /// Run the jobs
    #[command(after_help = "Example: engine apply manifests/ --select orders+ --var region=us")]
    Apply {
        #[command(flatten)]
        run: Run,
        /// Forget the marks, and replace each target's rows with a load from the beginning
        #[arg(long)]
        full_refresh: bool,
    },
    /// Load a range of windows or of a cursor again, and leave the marks alone
    #[command(after_help = "Example: engine backfill manifests/ --select daily_sales --window 2024-03-05")]
    Backfill {
        #[command(flatten)]
        run: Run,
        #[command(flatten)]
        range: Range,
    },
    /// Print a JSON Schema
    Schema {
        #[arg(value_enum, default_value = "manifest")]
        of: Document,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Document {
    /// Manifest files
    Manifest,
    /// The output of `apply --json` and `backfill --json`
    Report,
}

#[derive(clap::Args)]
pub struct Manifests {
    /// A folder of manifests, or one file
    pub path: PathBuf,
    /// Override a var
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    pub vars: Vec<(String, String)>,
    /// Take only these jobs: NAME, NAME+ (and what depends on it), +NAME (and what it needs), tag:TAG, or a glob
    #[arg(long, value_name = "SELECTOR", value_delimiter = ',')]
    pub select: Vec<String>,
    /// Leave these jobs out
    #[arg(long, value_name = "SELECTOR", value_delimiter = ',')]
    pub exclude: Vec<String>,
    /// Print the result as one JSON document
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    pub manifests: Manifests,
    /// The most jobs at once [default: twice the cores, from 4 to 16]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Memory for the whole process, such as 256MiB [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<usize>,
}

#[derive(clap::Args)]
pub struct Range {
    /// Where the range starts, included
    #[arg(long, value_name = "A", requires = "to", required_unless_present = "window", allow_negative_numbers = true)]
    from: Option<String>,
    /// Where it ends, excluded
    #[arg(long, value_name = "B", requires = "from", allow_negative_numbers = true)]
    to: Option<String>,
    /// The window of this date or time
    #[arg(long, value_name = "DATE", conflicts_with_all = ["from", "to"])]
    window: Option<String>,
}

impl From<Range> for Backfill {
    fn from(Range { from, to, window }: Range) -> Self {
        from.zip(to).map_or(Self::Window(window.unwrap_or_default()), |(from, to)| Self::Range { from, to })
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

fn size(text: &str) -> Result<usize, String> {
    let form = || format!("write a size of at least {}MiB, such as 256MiB or 2GiB", LEAST_MEMORY >> 20);
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit: f64 = match unit.to_lowercase().as_str() {
        "" | "b" => 1.0,
        "kb" => 1e3,
        "mb" => 1e6,
        "gb" => 1e9,
        "k" | "kib" => 1024.0,
        "m" | "mib" => 1024.0 * 1024.0,
        "g" | "gib" => 1024.0 * 1024.0 * 1024.0,
        _ => return Err(form()),
    };
    let bytes = number.trim().parse::<f64>().map_err(|_| form())? * unit;
    if bytes >= LEAST_MEMORY as f64 { Ok(bytes as usize) } else { Err(form()) }
}
