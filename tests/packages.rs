//! What a release is made of: the packages, the man pages and the workflow.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Project, assert_mentions, setting, walk};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Standard output and standard error, of a command that has to succeed.
#[track_caller]
fn output(command: &mut Command) -> [String; 2] {
    let output = command.output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}:\n{}", texts.concat());
    texts
}

/// What the `include_` macros in a file of the package name. Where a name is put together, that is its folder.
fn included(package: &Path, file: &Path) -> Vec<PathBuf> {
    let code = fs::read_to_string(file).unwrap();
    let calls = ["include_str!(", "include_bytes!("].into_iter().flat_map(|call| code.split(call).skip(1));
    let named = calls.filter_map(|call| match Vec::from_iter(call.split('"').skip(1).step_by(2).take(2))[..] {
        ["OUT_DIR", ..] | [] => None,
        ["CARGO_MANIFEST_DIR", path] => Some(package.join(path.trim_start_matches('/'))),
        [path, ..] => Some(file.parent().unwrap().join(path)),
    });
    named.collect()
}

/// To build the packages would take minutes, so this looks for what their code reads.
#[test]
fn each_package_holds_the_files_that_it_needs() {
    let scratch = TempDir::new().unwrap();
    let cargo = |arguments: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        output(cargo.current_dir(ROOT).env("CARGO_TARGET_DIR", scratch.path()).args(arguments.split(' ')))
    };
    cargo("package --workspace --no-verify --allow-dirty --locked --offline");
    let metadata: serde_json::Value = serde_json::from_str(&cargo("metadata --no-deps --format-version 1")[0]).unwrap();
    let mut inclusions = 0;
    for package in metadata["packages"].as_array().unwrap() {
        let [name, version, manifest] = ["name", "version", "manifest_path"].map(|key| package[key].as_str().unwrap());
        let archive = format!("package/{name}-{version}.crate");
        output(Command::new("tar").current_dir(scratch.path()).args(["-xzf", &archive]));
        let (folder, unpacked) =
            (Path::new(manifest).parent().unwrap(), scratch.path().join(format!("{name}-{version}")));
        let targets = package["targets"].as_array().unwrap().iter().filter(|target| target["kind"][0] != "test");
        let mut needed = Vec::from_iter(targets.map(|target| PathBuf::from(target["src_path"].as_str().unwrap())));
        needed.extend(walk(&folder.join("src")));
        let code = needed.iter().filter(|file| file.extension().is_some_and(|extension| extension == "rs"));
        let data = Vec::from_iter(code.flat_map(|file| included(folder, file)).flat_map(|path| walk(&path)));
        inclusions += data.len();
        for file in needed.iter().chain(&data) {
            let copy = unpacked.join(file.strip_prefix(folder).unwrap());
            assert!(copy.is_file(), "the package `{name}` lacks {}", file.display());
        }
    }
    assert!(inclusions > 0, "the templates of `engine init` were not found");
}

#[test]
fn each_command_has_a_man_page_with_its_flags() {
    let project = Project::default();
    project.run(&["man", "share/man1"]).expect(0);
    let read = |page: &str| {
        let mut groff = Command::new("groff");
        groff.current_dir(project.path()).args(["-man", "-Tascii", "-P-cbou", "-rLL=300n", "-ww"]);
        let [text, warnings] = output(groff.arg(format!("share/man1/{page}.1")));
        assert_eq!(warnings, "", "{page}");
        text
    };
    let (first, help) = (read("engine"), project.run(&["--help"]).stdout);
    assert_mentions(&first, &["Exit codes:", "engine-apply(1)", env!("CARGO_PKG_VERSION")]);
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.starts_with("  help"));
    for command in listed.filter_map(|line| line.split_whitespace().next()) {
        let help = project.run(&[command, "--help"]).stdout;
        let help = help.split_once("Options:").map_or("", |(_, options)| options);
        let flags = Vec::from_iter(
            help.split_whitespace().filter(|word| word.starts_with("--")).map(|flag| flag.trim_end_matches('.')),
        );
        assert_mentions(&read(&format!("engine-{command}")), &flags);
    }
    assert_mentions(&project.run(&["man", "share/man1/engine.1"]).expect(2).stderr, &["engine.1", "another folder"]);
}

#[test]
fn the_release_workflow_passes_actionlint() {
    output(Command::new(setting("ACTIONLINT")).current_dir(ROOT).arg(".github/workflows/release.yml"));
}
