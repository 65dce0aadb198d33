//! Finds the manifest files and parses each into trees.

mod toml;
mod yaml;

use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;

use walkdir::WalkDir;

use crate::diagnostic::{Fault, File};
use crate::tree::{Node, Place};

const LARGEST_FILE: u64 = 16 << 20;

fn extension(path: &Path) -> String {
    path.extension().and_then(OsStr::to_str).unwrap_or_default().to_lowercase()
}

pub(crate) fn is_manifest(path: &Path) -> bool {
    matches!(extension(path).as_str(), "yaml" | "yml" | "toml")
}

/// Every manifest under `root`, or `root` itself if it is a file.
pub(crate) fn read_files(root: &Path, faults: &mut Vec<Fault>) -> Vec<File> {
    let mut files = Vec::new();
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    for entry in
        walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => match read(entry.path()) {
                Ok(text) => files.push(File { path: entry.into_path(), text }),
                Err(fault) => faults.push(fault),
            },
            Ok(_) => {}
            // A dangling link, or a file that a running job has just moved, matters only if it is a manifest.
            Err(error)
                if error.depth() > 0 && error.path().is_some_and(|path| !is_manifest(path) && !path.exists()) => {}
            Err(error) => {
                let path = error.path().unwrap_or(root).display();
                let reason = error.io_error().map_or("its links form a loop".into(), ToString::to_string);
                faults.push(Fault::general(
                    format!("cannot read {path}: {reason}"),
                    "name a folder of manifests, or one file",
                ));
            }
        }
    }
    if files.is_empty() && faults.is_empty() {
        let message = format!("{} holds no manifest", root.display());
        faults.push(Fault::general(message, "manifests are files that end in .yaml, .yml or .toml"));
    }
    files
}

pub(crate) fn decode(bytes: impl Read) -> std::io::Result<String> {
    std::io::read_to_string(
        encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes),
    )
}

fn read(path: &Path) -> Result<String, Fault> {
    let decoded = std::fs::File::open(path).and_then(|file| {
        if file.metadata()?.len() > LARGEST_FILE {
            return Err(std::io::Error::other(format!("it is larger than {} MiB", LARGEST_FILE >> 20)));
        }
        decode(file)
    });
    let help = "a manifest is a UTF-8 text file; split a large one into several";
    decoded.map_err(|error| Fault::general(format!("cannot read {}: {error}", path.display()), help))
}

/// The documents of a file. `None` if it is broken, since what it declares is then unknown.
pub(crate) fn documents(index: usize, file: &File, faults: &mut Vec<Fault>) -> Option<Vec<Node>> {
    let start = Place { file: index, offset: 0, length: 0 };
    let parsed = match extension(&file.path).as_str() {
        "toml" => toml::parse(&file.text, start).map(|document| vec![document]),
        _ => yaml::parse(&file.text, start, faults),
    };
    parsed.map_err(|fault| faults.push(fault)).ok()
}
