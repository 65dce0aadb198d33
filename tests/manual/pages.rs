//! What holds for every page.

use std::fs;
use std::path::{Path, PathBuf};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        docs.filter(|path| path.extension().is_some_and(|ending| ending == "md")).chain([root.join("README.md")]);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
        String::from_iter(heading.trim_start_matches('#').trim().chars().filter(kept)).to_lowercase().replace(' ', "-")
    };
    let (pages, mut links) = (pages(), 0);
    for (page, text) in &pages {
        let targets = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, part) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_part =
                || fs::read_to_string(&file).unwrap().lines().any(|line| line.starts_with('#') && anchor(line) == part);
            assert!(file.exists() && (part.is_empty() || has_part()), "{} links to {target}", page.display());
            links += 1;
        }
        let (name, readme) = (page.file_name().unwrap().to_str().unwrap(), &pages.last().unwrap().1);
        assert!(name == "README.md" || readme.contains(&format!("(docs/{name})")), "the README does not list {name}");
    }
    assert!(links > 100);
}

#[test]
fn no_manifest_lacks_a_test() {
    let tests =
        [include_str!("links.rs"), include_str!("manifests.rs"), include_str!("../incremental/examples.rs")].concat();
    for (page, text) in pages() {
        let name = page.file_name().unwrap().to_str().unwrap();
        for nth in 0..text.matches("```yaml\n").count() {
            // By its number, or with all of the page.
            let uses =
                [format!("{name}\", {nth},"), format!("{name}\", \"yaml\")[{nth}]"), format!("{name}\", \"yaml\"))")];
            assert!(uses.iter().any(|call| tests.contains(call)), "no test runs manifest {nth} of {name}");
        }
    }
}
