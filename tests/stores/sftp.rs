//! SFTP: the server's key, and the ways to log in.

use std::fs;
use std::process::{Command, Stdio};

use super::Rig;
use crate::support::{Server, eventually, setting};

fn key(name: &str) -> String {
    fs::read_to_string(format!("{}/{name}", setting("SSH_KEYS"))).unwrap()
}

/// With a URL that has no options, and a line for `known_hosts` that lacks only its key.
fn rig() -> (Rig, String, String) {
    let rig = Rig::new(Server::Sftp);
    let (url, host) =
        (rig.remote.url().split('?').next().unwrap().into(), format!("[127.0.0.1]:{}", rig.remote.port()));
    (rig, url, host)
}

#[test]
fn the_host_key_is_checked() {
    let (rig, url, host) = rig();
    rig.project.write(".ssh/id_ed25519", &key("ed25519"));
    let send = |known: &str| {
        rig.project.write(".ssh/known_hosts", known);
        rig.send(&url, &[])
    };
    send("").failed(&["host key is unknown", "SHA256:", "ssh-keyscan", "known_hosts"]);
    send(&format!("{host} {}", key("stranger.pub"))).failed(&["host key has changed", "known_hosts"]);
    send(&format!("{host} {0}@revoked * {0}", key("host.pub"))).failed(&["revoked"]);
    assert_eq!(rig.remote.names(""), [""; 0]);

    send(&format!("# ours\r\nother,{host} {}\r\n", key("host_ecdsa.pub").trim())).succeeded();
    let file = rig.project.write("hosts", &format!("{host} {}", key("host.pub"))).path().join("hosts");
    assert!(Command::new("ssh-keygen").arg("-Hf").arg(&file).output().unwrap().status.success());
    assert!(fs::read_to_string(file).unwrap().starts_with("|1|"));
    rig.send(&format!("{url}?known_hosts=hosts"), &[]).succeeded();
}

#[test]
fn keys_come_from_files_or_the_agent() {
    let (rig, url, host) = rig();
    rig.project.write(".ssh/known_hosts", &format!("{host} {}", key("host.pub")));
    rig.send(&url, &[]).failed(&["refused the login", "key_file"]);
    let named = |name: &str| format!("{url}?key_file={}/{name}", setting("SSH_KEYS"));
    rig.send(&named("stranger"), &[]).failed(&["refused the login"]);
    rig.send(&named("locked"), &[]).failed(&["locked", "passphrase"]);
    rig.send(&named("locked").replacen('@', ":key-s3cret@", 1), &[]).succeeded();

    let socket = rig.project.path().join(".agent");
    let mut agent = Command::new("ssh-agent").arg("-Da").arg(&socket).stdout(Stdio::null()).spawn().unwrap();
    eventually("the agent listens", || socket.exists());
    let file = fs::File::open(format!("{}/ed25519", setting("SSH_KEYS"))).unwrap();
    let added = Command::new("ssh-add").args(["-q", "-"]).env("SSH_AUTH_SOCK", &socket).stdin(file).status().unwrap();
    let outcome = rig.send(&url, &[("SSH_AUTH_SOCK", socket.to_str().unwrap())]);
    agent.kill().unwrap();
    agent.wait().unwrap();
    assert!(added.success());
    outcome.succeeded();

    rig.project.write(".ssh/id_ed25519", &key("stranger")).write(".ssh/id_rsa", &key("rsa"));
    rig.send(&url, &[]).succeeded();
}

#[test]
fn a_password_works_and_stays_secret() {
    let rig = Rig::new(Server::PlainSftp);
    rig.send(&rig.remote.url().replace("ftp-s3cret", "wrong-s3cret"), &[]).failed(&["refused the login", "`tester`"]);
    for url in [rig.remote.url(), rig.remote.url().replacen(rig.remote.name(), &format!("~/{}", rig.remote.name()), 1)]
    {
        rig.send(&url, &[]).succeeded();
    }
}

#[test]
fn a_link_is_followed_once() {
    let (rig, ..) = rig();
    rig.remote.write([("d/a.csv", "id\n1\n"), ("other/b.csv", "id\n2\n")]);
    for (name, to) in [("d/again", "."), ("d/c.csv", "../other/b.csv")] {
        std::os::unix::fs::symlink(to, rig.remote.fetch("").join(name)).unwrap();
    }
    rig.receive("d").succeeded();
    assert_eq!(rig.received(), "id\n1\n2\n");
}
