//! `--report` and `--metrics`.

use std::fs;
use std::process::Command;

use super::starter;
use crate::support::{Project, assert_mentions, python};

const ODD: &str = r#"</title><img src=x onerror="document.title='ran'"> \ & 银杏"#;

fn run_with_a_failure() -> Project {
    let project = starter();
    let jobs = serde_json::json!({ "jobs": {
        ODD: { "depends_on": "orders", "link": "warehouse", "sql": "select * from `<script>document.title='ran'</script>`" },
        "after": { "depends_on": ODD, "link": "warehouse", "sql": "select 1" },
    }});
    project.write("manifests/odd.yaml", &jobs.to_string());
    project.run(&["apply", "manifests", "--report", "site/run.html", "--metrics", "run.prom"]).expect(1);
    project
}

#[test]
fn the_report_is_one_page_on_which_names_stay_text() {
    let project = run_with_a_failure();
    let page = fs::read_to_string(project.path().join("site/run.html")).unwrap();
    assert!(!page.contains("http:") && !page.contains("https:") && !page.contains("url("));
    // A browser that is a snap cannot read the system's temporary folder.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::write(folder.path().join("run.html"), page).unwrap();
    let browser = Command::new("chromium")
        .args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
        ])
        .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"])
        .args([
            format!("--user-data-dir={}", folder.path().display()),
            format!("file://{}/run.html", folder.path().display()),
        ])
        .output()
        .unwrap();
    let dom = String::from_utf8_lossy(&browser.stdout);
    let name = ODD.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    assert_mentions(
        &dom,
        &[
            "<title>engine: run failed</title>",
            &format!("<td>{name}</td>"),
            "no such table: &lt;script&gt;",
            "3 succeeded, 1 failed, 1 skipped",
        ],
    );
    assert_eq!(
        ["<img", "<script", "<rect", "<path", "class=\"bar\""].map(|tag| dom.matches(tag).count()),
        [0, 0, 5, 4, 4]
    );
}

#[test]
fn prometheus_reads_the_metrics() {
    let project = run_with_a_failure();
    let code = "from prometheus_client.parser import text_string_to_metric_families as parse
all = {(sample.name, sample.labels.get('engine_job')): sample.value for family in parse(open('run.prom').read()) for sample in family.samples}
print(all['engine_run_success', None], all.get(('engine_job_rows_written', 'orders')), *(job for (name, job), value in all.items() if name == 'engine_job_failed' and value))";
    assert_eq!(python(project.path(), code), format!("0 3 {ODD}"));
    project.run(&["apply", "manifests", "--select", "nothing", "--metrics", "run.prom"]).expect(2);
    assert_eq!(python(project.path(), code), "0 None");
}

#[test]
fn a_path_that_cannot_be_written_costs_no_run() {
    let project = starter();
    assert_mentions(
        &project.run(&["apply", "manifests", "--report", "README.md/run.html"]).expect(2).stderr,
        &["cannot write"],
    );
    assert!(!project.path().join("out").exists());
}
