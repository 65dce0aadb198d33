//! The log on a real disk, stopped at the steps that no fault point reaches.

use super::*;

fn log() -> (tempfile::TempDir, Log) {
    let root = tempfile::tempdir().unwrap();
    let log = Log::open(&Store, &root.path().join("out")).unwrap();
    (root, log)
}

fn marked(mark: &str) -> State {
    State { marks: [("job".into(), mark.into())].into(), ..State::default() }
}

/// Stages two parts that replace the parts now in the folder.
fn stage(log: &Log, epoch: &Epoch) -> Moves {
    let add = ["a", "b"].map(|part| Move { staged: part.into(), name: format!("{}{part}.csv", epoch.number) });
    for file in &add {
        fs::write(epoch.folder().join(&file.staged), "x").unwrap();
    }
    let remove = visible(log).into_iter().filter(|name| name.ends_with(".csv")).collect();
    Moves::Folder { add: add.into(), remove, continues: false }
}

fn visible(log: &Log) -> Vec<String> {
    local::names(&log.destination).unwrap().into_iter().map(|name| name.into_string().unwrap()).collect()
}

fn publish(log: &Log, mark: &str) {
    let (epoch, _) = log.claim("run").unwrap();
    let moves = stage(log, &epoch);
    epoch.commit(marked(mark), &moves).unwrap();
    epoch.finish(&moves).unwrap();
    epoch.sweep().unwrap();
}

#[test]
fn the_next_claim_finishes_a_commit_and_its_stalled_owner_undoes_nothing() {
    let (_root, log) = log();
    publish(&log, "1");
    let (stalled, _) = log.claim("stalled").unwrap();
    let moves = stage(&log, &stalled);
    stalled.commit(marked("2"), &moves).unwrap();
    assert_eq!(visible(&log), ["1a.csv", "1b.csv"]);

    assert_eq!(log.claim("next").unwrap().1, marked("2"));
    assert_eq!(visible(&log), ["3a.csv", "3b.csv"]);
    publish(&log, "3");
    stalled.finish(&moves).unwrap();
    stalled.sweep().unwrap();
    assert_eq!(visible(&log), ["6a.csv", "6b.csv"]);
    assert_eq!(log.names().unwrap(), ["000000000007.entry"]);
}

#[test]
fn a_stalled_run_cannot_use_a_freed_number() {
    let (_root, log) = log();
    let (stalled, _) = log.claim("stalled").unwrap();
    let moves = stage(&log, &stalled);
    publish(&log, "1");
    assert!(!log.entry_path(stalled.number + 1).exists());
    assert!(stalled.commit(marked("stale"), &moves).is_err());
    assert_eq!(log.claim("next").unwrap().1, marked("1"));
}

#[test]
fn moves_that_were_made_are_not_made_again() {
    for inner_folder in [false, true] {
        let (_root, log) = log();
        publish(&log, "1");
        let kept = log.destination.join("kept");
        if inner_folder { fs::create_dir(kept) } else { fs::write(kept, "") }.unwrap();
        let (killed, _) = log.claim("killed").unwrap();
        let moves = stage(&log, &killed);
        killed.commit(marked("2"), &moves).unwrap();
        moves.make(&killed.folder(), &log.destination).unwrap();
        log.claim("next").unwrap();
        assert_eq!(visible(&log), ["3a.csv", "3b.csv", "kept"]);
    }
}

#[test]
fn a_half_made_move_is_not_read_and_is_finished() {
    let (root, log) = log();
    publish(&log, "1");
    let (killed, _) = log.claim("killed").unwrap();
    let moves = stage(&log, &killed);
    killed.commit(marked("2"), &moves).unwrap();
    fs::write(log.destination.join(store::MOVING), "").unwrap();
    fs::remove_file(log.destination.join("1a.csv")).unwrap();

    for path in ["out", "*/*.csv"] {
        let error = Store.find(root.path(), path, None, &Default::default()).unwrap_err();
        assert!(error.to_string().contains("unfinished"), "{error}");
    }
    log.claim("next").unwrap();
    assert_eq!(visible(&log), ["3a.csv", "3b.csv"]);
}

#[test]
fn racing_runs_without_the_lock_lose_no_update() {
    let (_root, log) = log();
    let count = |state: &State| state.marks.get("job").map_or(0, |mark| mark.parse::<usize>().unwrap());
    let attempt = || {
        let (epoch, state) = log.claim("run").ok()?;
        fs::write(epoch.folder().join("part"), "x").ok()?;
        let add = vec![Move { staged: "part".into(), name: format!("{}.csv", epoch.number) }];
        let moves = Moves::Folder { add, remove: Default::default(), continues: false };
        epoch.commit(marked(&(count(&state) + 1).to_string()), &moves).ok()?;
        epoch.finish(&moves).unwrap();
        epoch.sweep().ok()
    };
    let published: usize = std::thread::scope(|scope| {
        let runs = [(); 3].map(|()| scope.spawn(|| (0..30).filter_map(|_| attempt()).count()));
        runs.into_iter().map(|run| run.join().unwrap()).sum()
    });
    assert_eq!(count(&log.claim("last").unwrap().1), published);
    assert_eq!(visible(&log).len(), published);
}
