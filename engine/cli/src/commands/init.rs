//! `engine init`: writes a repository that runs at once.

use std::path::Path;

use engine_manifest::Diagnostic;
use serde_json::json;

use super::{Outcome, Refusal, Session, block_on, draft};
use crate::output::Level;
use crate::render;
use crate::report::FORMAT;

const SCHEMA_LINE: &str = "# yaml-language-server: $schema=../schemas/manifest.json\n";
/// The variable that holds the password of a database whose jobs were drafted.
pub const PASSWORD: &str = "SOURCE_PASSWORD";

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../templates/", $name)).to_owned()
    };
}

impl Session<'_> {
    pub fn init(&self, folder: &Path, url: Option<&str>) -> Result<Outcome, Refusal> {
        let mut files = Vec::new();
        let (links, jobs, has_password) = match url {
            Some(url) => {
                let refuse = |error: engine_contract::Error| {
                    vec![Diagnostic::general(error.message(), error.fix().unwrap_or("check the URL"))]
                };
                let (link, url, has_password) = engine_manifest::open_url(url, self.connectors).map_err(refuse)?;
                match block_on(draft::jobs(&link))? {
                    Ok(jobs) => (draft::links(&url, has_password), jobs, has_password),
                    Err(error) => {
                        self.output.log(Level::Error, None, &error.to_string());
                        self.output.document(&json!({ "version": FORMAT, "files": [], "error": error.to_string() }));
                        return Ok(Outcome::Failure);
                    }
                }
            }
            None => {
                files.push(("data/orders.csv", template!("orders.csv")));
                (template!("links.yaml"), template!("jobs.yaml"), false)
            }
        };
        let secret =
            if has_password { format!("  {PASSWORD}: ${{{{ secrets.{PASSWORD} }}}}\n") } else { String::new() };
        files.extend([
            ("manifests/links.yaml", SCHEMA_LINE.to_owned() + &links),
            ("manifests/jobs.yaml", SCHEMA_LINE.to_owned() + &jobs),
            ("schemas/manifest.json", render::json(&engine_manifest::spec::schema()) + "\n"),
            (
                ".github/workflows/engine.yml",
                template!("github.yml").replacen("\n\njobs:", &format!("\n{secret}\njobs:"), 1),
            ),
            (".gitlab-ci.yml", template!("gitlab.yml")),
        ]);
        if let Some(taken) =
            files.iter().map(|(name, _)| folder.join(name)).find(|path| path.symlink_metadata().is_ok())
        {
            return Err(vec![Diagnostic::general(
                format!("{} exists", taken.display()),
                "name a new folder; `init` overwrites nothing",
            )]);
        }
        // A repository may have these already.
        let extras = [("README.md", template!("README.md")), (".gitignore", "/out/\n".into())];
        files.extend(extras.into_iter().filter(|(name, _)| folder.join(name).symlink_metadata().is_err()));
        for (name, text) in &files {
            let path = folder.join(name);
            let written =
                path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, text));
            written.map_err(|error| {
                vec![Diagnostic::general(format!("cannot write {}: {error}", path.display()), "name another folder")]
            })?;
        }
        let names = Vec::from_iter(files.iter().map(|(name, _)| folder.join(name).display().to_string()));
        let first = if has_password { format!("set {PASSWORD}, and ") } else { String::new() };
        self.output.document(&json!({ "version": FORMAT, "files": names, "error": null }));
        self.output.result(|| {
            format!(
                "wrote {}\nnext: {first}run `engine plan {}`",
                names.join("\n      "),
                folder.join("manifests").display()
            )
        });
        Ok(Outcome::Success)
    }
}
