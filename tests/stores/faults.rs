//! Connections that break or hang, replies that are lost, and requests that arrive late.

use std::net::TcpListener;

use super::{Rig, on_servers};
use crate::support::{Cut, Proxy, Running, Server, eventually};

on_servers! {
    a_cut_read_goes_on: s3 S3, sftp Sftp;
    a_cut_write_is_retried: s3 S3, sftp Sftp;
    a_lost_commit_is_looked_up: s3 S3, hdfs Hdfs, ftp Ftp;
    a_late_commit_does_not_count: s3 S3, hdfs Hdfs, ftp Ftp;
    a_late_move_undoes_nothing: s3 S3, hdfs Hdfs, ftp Ftp;
    a_half_made_publish_is_not_read_and_is_finished: s3 S3, hdfs Hdfs, ftp Ftp;
    runs_with_no_lock_lose_no_row: s3 S3, hdfs Hdfs, sftp Sftp, plain_sftp PlainSftp, ftp Ftp;
    a_silent_server_ends_the_job: s3 S3, hdfs Hdfs, sftp Sftp, ftp Ftp;
}

const APPEND: &str = "path: out, format: csv, mode: append";
const REPLACE: &str = "path: out, format: csv, mode: replace";
/// In the request that commits the first run.
const FIRST_COMMIT: &str = "000000000002.entry";

impl Rig {
    fn through(&self, cut: Cut) -> (Proxy, String) {
        let proxy = Proxy::to(self.remote.port(), cut);
        let url = self.remote.url_at(proxy.port);
        (proxy, url)
    }

    fn load(&self, id: u32, to: &str) {
        self.project.write("local/t.csv", &format!("id\n{id}\n"));
        self.sending(&self.remote.url(), "t.csv", to).apply(&[]).succeeded();
    }

    /// Starts a run, and waits until its first request with this text hangs on the way.
    pub(super) fn hold(&self, text: &'static str, id: u32, to: &str) -> (Proxy, Running) {
        let (proxy, url) = self.through(Cut::Hold(text));
        self.project.write("local/t.csv", &format!("id\n{id}\n"));
        let mut running = self.sending(&url, "t.csv", to).start(&["apply", ".", "--json"], &[]);
        eventually("the request is held", || proxy.has_cut() || running.has_ended());
        assert!(proxy.has_cut(), "{:?}", running.wait());
        (proxy, running)
    }
}

fn large() -> String {
    (0..600).fold("id,note\n".into(), |text, id| text + &format!("{id},{}\n", "x".repeat(2000)))
}

fn a_cut_read_goes_on(server: Server) {
    let rig = Rig::new(server);
    rig.remote.write([("t.csv", large())]);
    let (proxy, url) = rig.through(Cut::AfterReceiving(700_000));
    rig.receiving(&url, "path: t.csv").apply(&[]).succeeded();
    assert!(proxy.has_cut() && rig.received() == large());
}

fn a_cut_write_is_retried(server: Server) {
    let rig = Rig::new(server);
    let (proxy, url) = rig.through(Cut::AfterSending(700_000));
    rig.sending(&url, "t.csv", APPEND).project.write("local/t.csv", &large()).job_with(
        "retries: 1",
        "path: t.csv",
        APPEND,
    );
    assert_eq!(rig.apply(&[]).written(), 600);
    assert!(proxy.has_cut());
    assert_eq!((rig.rows("out").len(), rig.remote.leftovers()), (600, Vec::new()));
}

fn a_lost_commit_is_looked_up(server: Server) {
    for (cut, arrives) in [(Cut::AfterRequest(FIRST_COMMIT), true), (Cut::BeforeRequest(FIRST_COMMIT), false)] {
        let rig = Rig::new(server);
        let (proxy, url) = rig.through(cut);
        let outcome = rig.sending(&url, "t.csv", APPEND).apply(&[]);
        assert!(proxy.has_cut());
        // The S3 client sends the request again by itself.
        if !arrives && server != Server::S3 {
            outcome.failed(&["nothing was published"]);
            assert_eq!(rig.rows("out"), [""; 0]);
            rig.apply(&[]).succeeded();
        } else {
            outcome.succeeded();
        }
        assert_eq!((rig.rows("out"), rig.remote.leftovers()), (vec!["1".into()], Vec::new()), "{cut:?}");
    }
}

fn a_late_commit_does_not_count(server: Server) {
    let rig = Rig::new(server);
    let (proxy, late) = rig.hold(FIRST_COMMIT, 1, REPLACE);
    rig.load(2, APPEND);
    assert!(!rig.remote.names("_engine").iter().any(|name| name.contains(FIRST_COMMIT)), "its number is free again");
    proxy.release();
    late.wait().failed(&["a later run"]);
    assert_eq!(rig.rows("out"), ["2"]);
    rig.load(3, APPEND);
    assert_eq!((rig.rows("out"), rig.remote.leftovers()), (vec!["2".into(), "3".into()], Vec::new()));
}

/// Holds the first request that makes a file appear.
fn hold_move(rig: &Rig, id: u32, to: &str) -> (Proxy, Running) {
    let text = match rig.remote.server {
        Server::S3 => "<CompleteMultipartUpload",
        Server::Hdfs => "rename2*.staged",
        _ => "RNFR*.staged",
    };
    rig.hold(text, id, to)
}

fn a_late_move_undoes_nothing(server: Server) {
    for (to, name) in [("path: out.csv, mode: replace", "out.csv"), (REPLACE, "out/")] {
        let rig = Rig::new(server);
        rig.load(1, to);
        let (proxy, late) = hold_move(&rig, 2, to);
        rig.load(3, to);
        proxy.release();
        late.wait().succeeded();
        assert_eq!((rig.rows(name), rig.remote.leftovers()), (vec!["3".into()], Vec::new()), "{to}");
    }
}

fn a_half_made_publish_is_not_read_and_is_finished(server: Server) {
    let rig = Rig::new(server);
    rig.load(1, REPLACE);
    drop(hold_move(&rig, 2, REPLACE));
    assert!(!rig.remote.names("").iter().any(|name| name.ends_with(".csv")), "the old rows go first");
    rig.receive("out").failed(&["unfinished"]);
    rig.load(3, APPEND);
    assert_eq!((rig.rows("out"), rig.remote.leftovers()), (vec!["2".into(), "3".into()], Vec::new()));
}

fn runs_with_no_lock_lose_no_row(server: Server) {
    let rig = Rig::new(server);
    rig.sending(&rig.remote.url(), "t.csv", APPEND);
    // With a temporary folder each, they are like runs on three machines.
    let machines = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let run = |machine: &tempfile::TempDir| {
        let outcome = rig.apply(&[("TMPDIR", machine.path().to_str().unwrap())]);
        (outcome.code != 0).then(|| outcome.failed(&["a later run"])).is_none()
    };
    let published: usize = std::thread::scope(|scope| {
        let runs = machines.each_ref().map(|machine| scope.spawn(|| (0..5).filter(|_| run(machine)).count()));
        runs.into_iter().map(|runs| runs.join().unwrap()).sum()
    });
    rig.apply(&[]).succeeded();
    assert!(published > 0);
    assert_eq!((rig.rows("out").len(), rig.remote.leftovers()), (published + 1, Vec::new()));
}

fn a_silent_server_ends_the_job(server: Server) {
    let (rig, silent) = (Rig::new(server), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = rig.remote.url_at(silent.local_addr().unwrap().port());
    let with = |timeout: &str| format!("{url}{}timeout={timeout}", if url.contains('?') { '&' } else { '?' });
    let running = rig.sending(&with("3600s"), "t.csv", APPEND).start(&["apply", ".", "--json"], &[]);
    let _waiting = silent.accept().unwrap();
    running.signal("INT");
    running.wait().failed(&["interrupted"]);
    rig.sending(&with("1s"), "t.csv", APPEND).apply(&[]).failed(&["no working connection", "`retries`"]);
}
