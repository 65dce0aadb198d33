//! Links that reach their server through OpenSSH.

use crate::support::{Cut, Db, Extra, Kind, Outcome, Project, Proxy, assert_mentions, setting, ssh_key};

struct Rig {
    db: Db,
    bastion: Extra,
    project: Project,
}

impl Rig {
    fn new(kind: Kind, rows: u64) -> Self {
        let (db, project) = (Db::new(kind), Project::default());
        db.sql(&format!(
            "create table t (id int primary key, note text); insert into t select n, repeat(md5(concat(n)), 8) from {}",
            db.numbers(1, rows)
        ));
        let allowed = ["127.0.0.1", "localhost"].map(|host| format!("{host}:{}", db.port()));
        let bastion = Extra::start("bastion", &[&allowed[0], &allowed[1]]);
        project.write("keys/id", &ssh_key("ed25519")).job("table: t", "table: copied, mode: replace");
        let rig = Self { db, bastion, project };
        rig.trust(rig.bastion.port, "host.pub");
        rig
    }

    fn trust(&self, port: u16, name: &str) {
        self.project.write(".ssh/known_hosts", &format!("[127.0.0.1]:{port} {}", ssh_key(name)));
    }

    fn link(&self, url: &str, port: u16, keys: &str) -> String {
        format!("url: {url:?}, ssh: {{ url: 'ssh://{}@127.0.0.1:{port}', {keys} }}", setting("SFTP_USER"))
    }

    fn apply(&self, source: &str, target: &str) -> Outcome {
        let home = self.project.path().to_str().unwrap();
        self.project.links(source, target).start_apply(&[("HOME", home), ("SSH_AUTH_SOCK", "")]).wait()
    }

    /// With the link as the source, and then as the target.
    fn apply_each_way(&self, link: &str) -> [Outcome; 2] {
        let direct = format!("url: {:?}", self.db.url());
        [self.apply(link, &direct), self.apply(&direct, link)]
    }
}

fn rows_pass_both_ways_and_a_cut_tunnel_is_no_short_table(kind: Kind) {
    let rig = Rig::new(kind, 20_000);
    rig.project.job_with("parallelism: 3", "table: t, split_by: id", "table: copied, mode: replace");
    for cut in [Cut::AfterReceiving(300_000), Cut::AfterSending(300_000)] {
        let proxy = Proxy::to(rig.bastion.port, cut);
        rig.trust(proxy.port, "host.pub");
        let link = rig.link(&rig.db.url(), proxy.port, "key_file: keys/id");
        rig.apply(&link, &link).expect(1);
        assert!(proxy.has_cut() && !rig.db.tables().contains(&"copied".into()));
    }
    rig.trust(rig.bastion.port, "host.pub");
    let link = rig.link(&rig.db.url(), rig.bastion.port, "key_file: keys/id");
    assert_eq!(rig.apply(&link, &link).succeeded()["splits"], 3);
    assert_eq!(rig.db.rows("copied", &["id", "note"]), rig.db.rows("t", &["id", "note"]));
}

fn tls_checks_the_name_of_the_database(kind: Kind) {
    let rig = Rig::new(kind, 1);
    let options = if rig.db.is_mysql() { "ssl-mode=verify-identity&ssl-ca" } else { "sslmode=verify-full&sslrootcert" };
    // The certificate is for `localhost`, and the tunnel begins at 127.0.0.1.
    for (host, authority, code) in [("localhost", "ca", 0), ("localhost", "other-ca", 1), ("127.0.0.1", "ca", 1)] {
        let url = format!(
            "{}?{options}={}/{authority}.pem",
            rig.db.url().replace("127.0.0.1", host),
            setting("CERTIFICATES")
        );
        for outcome in rig.apply_each_way(&rig.link(&url, rig.bastion.port, "key_file: keys/id")) {
            assert!(outcome.expect(code).code == 0 || outcome.stderr.contains("certificate"), "{}", outcome.stderr);
        }
    }
}

fn an_unknown_or_changed_host_key_is_refused(kind: Kind) {
    let rig = Rig::new(kind, 1);
    let link = rig.link(&rig.db.url(), rig.bastion.port, "key_file: keys/id");
    for (port, name, words) in
        [(1, "host.pub", "host key is unknown"), (rig.bastion.port, "stranger.pub", "host key has changed")]
    {
        rig.trust(port, name);
        for outcome in rig.apply_each_way(&link) {
            outcome.failed(&["bastion 127.0.0.1", words, "SHA256:", "known_hosts"]);
        }
    }
    assert!(!rig.db.tables().contains(&"copied".into()));
}

on!(servers {
    rows_pass_both_ways_and_a_cut_tunnel_is_no_short_table,
    tls_checks_the_name_of_the_database,
    an_unknown_or_changed_host_key_is_refused,
});

#[test]
fn each_refusal_names_its_fix() {
    let rig = Rig::new(Kind::Postgres, 1);
    let apply = |port: u16, keys: &str| {
        rig.project.write("keys/hosts", &format!("[127.0.0.1]:{port} {}", ssh_key("host.pub")));
        let link = rig.link(&rig.db.url(), port, &format!("known_hosts: keys/hosts, {keys}"));
        let outcome = rig.apply(&link, &link);
        assert!(!format!("{outcome:?}").contains("s3cret"), "{outcome:?}");
        outcome
    };
    rig.project
        .write(".ssh/known_hosts", "")
        .write("keys/stranger", &ssh_key("stranger"))
        .write("keys/locked", &ssh_key("locked"));
    let port = rig.bastion.port;
    apply(port, "key_file: keys/stranger").failed(&["refused the login", "`ssh.key_file`"]);
    apply(port, "key_file: keys/missing").failed(&["keys/missing", "`ssh.key_file`"]);
    apply(port, "key_file: keys/locked, password: wrong-s3cret").failed(&["`ssh.password` is its passphrase"]);
    apply(setting("SFTP_PORT").parse().unwrap(), "key_file: keys/id")
        .failed(&["does not forward", "AllowTcpForwarding"]);
    assert_eq!(apply(port, "key_file: ~/keys/locked, password: key-s3cret").written(), 1);
}

#[test]
fn validate_checks_the_keys_and_connects_to_nothing() {
    let rig = Rig::new(Kind::Postgres, 1);
    let proxy = Proxy::to(rig.bastion.port, Cut::Never);
    let from_env = format!("url: {:?}, ssh: {{ url: << env.NO_SUCH_BASTION >> }}", rig.db.url());
    rig.project.links(&rig.link(&rig.db.url(), proxy.port, "key_file: missing"), &from_env);
    rig.project.run(&["validate", "."]).expect(0);
    assert_mentions(&rig.project.run(&["apply", "."]).expect(2).stderr, &["NO_SUCH_BASTION"]);
    assert_eq!(proxy.most_connections(), 0);

    for (link, words) in [
        ("url: 'postgres://localhost/d', ssh: { key_file: id }", "`ssh` has no `url`"),
        ("url: 'postgres://localhost/d', ssh: { url: 'me:s3cret@localhost' }", "ssh://user@host"),
        ("url: 'mysql://localhost/d?socket=s', ssh: { url: 'ssh://localhost' }", "`socket` cannot"),
        ("url: 'sqlite:a.db', ssh: { url: 'ssh://me:s3cret@localhost' }", "`sqlite` link cannot go through a bastion"),
    ] {
        let outcome = rig.project.links(link, &from_env).run(&["validate", "."]);
        assert_mentions(&outcome.expect(2).stderr, &[words]);
        assert!(!outcome.stderr.contains("s3cret"), "{}", outcome.stderr);
    }
}
