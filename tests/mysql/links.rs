//! The options of a URL, which must mean the same to the reading and the writing driver.

use super::{on_both, pair};
use crate::support::{Kind, assert_mentions, setting};

on_both!(tls_modes_mean_one_thing, an_unknown_option_is_refused_without_its_value);

fn tls_modes_mean_one_thing(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int)");
    project.job("table: t", "table: t, mode: replace");
    let folder = setting("CERTIFICATES");
    // The certificate is for `localhost`, and the URLs name 127.0.0.1.
    for (options, code) in [
        ("ssl-mode=REQUIRED".into(), 0),
        (format!("ssl-mode=verify_ca&ssl-ca={folder}/ca.pem"), 0),
        (format!("sslmode=verify-full&ssl-ca={folder}/ca.pem"), 1),
        (format!("ssl-ca={folder}/other-ca.pem"), 1),
        (format!("socket={}", source.sql("select @@socket")), 0),
    ] {
        let link = |url: String, options: &str| format!("url: \"{url}?{options}\"");
        project.links(&link(source.url(), &options), &link(target.url(), "")).apply().expect(code);
        project.links(&link(source.url(), ""), &link(target.url(), &options)).apply().expect(code);
    }
}

fn an_unknown_option_is_refused_without_its_value(kind: Kind) {
    let (source, target, project) = pair(kind);
    project.links(&format!("url: \"{}?ssl-mod=hunter2\"", source.url()), &format!("url: {:?}", target.url()));
    let error = project.job("table: t", "table: t, mode: replace").run(&["validate", "."]);
    let output = format!("{}{}", error.expect(2).stdout, error.stderr);
    assert_mentions(&output, &["`ssl-mod`", "`ssl-mode`"]);
    assert!(!output.lines().any(|line| line.contains("unknown option") && line.contains("hunter2")), "{output}");
}
