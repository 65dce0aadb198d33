use std::sync::atomic::{AtomicUsize, Ordering};

use engine_contract::Batch;
use engine_contract::handoff::{Budget, Sender, channel};

use super::*;

const BUDGET: usize = 1000;

fn batch(bytes: usize) -> Batch {
    Batch::native(1, vec![0; bytes])
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fate {
    Finishes,
    Fails,
    Panics,
    EndsEarly,
}

impl Fate {
    /// Whether to go on.
    fn strike(self, side: &str) -> Result<bool> {
        match self {
            Self::Finishes => Ok(true),
            Self::Fails => Err(Error::new(format!("{side} failed"))),
            Self::Panics => panic!("{side} panicked"),
            Self::EndsEarly => Ok(false),
        }
    }
}

async fn extractor(mut out: Sender, batches: usize, fate: Fate, at: usize) -> Result<()> {
    for index in 0..=batches {
        if index == at && !fate.strike("extractor")? {
            return Ok(());
        }
        if index < batches {
            out.send(batch(400)).await?;
        }
    }
    out.end().await
}

async fn loader(input: &mut Receiver, fate: Fate, at: usize) -> Result<usize> {
    let mut taken = 0;
    while (taken != at || fate.strike("loader")?) && input.next().await?.is_some() {
        taken += 1;
    }
    Ok(taken)
}

/// With the clock paused, a time-out fires only when nothing else can ever run.
async fn unless_hung<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(3600), work).await.expect("the handoff hangs")
}

#[tokio::test(start_paused = true)]
async fn a_side_that_fails_panics_or_ends_early_is_never_a_hang_and_never_a_success() {
    use Fate::*;
    for (batches, at) in [(0, 0), (1, 0), (1, 1), (2, 1), (100, 0), (100, 50), (100, 100)] {
        for (extracts, loads, expected) in [
            (Fails, Finishes, "extractor failed"),
            (Panics, Finishes, "extractor panicked"),
            (EndsEarly, Finishes, "an extractor stopped before its last row"),
            (Finishes, Fails, "loader failed"),
            (Finishes, Panics, "loader panicked"),
            (Finishes, EndsEarly, "the loader ended before its input did"),
        ] {
            let budget = Budget::new(BUDGET);
            let (out, input) = channel(&budget);
            let pumped =
                pump(extractor(out, batches, extracts, at), input, async |input| loader(input, loads, at).await);
            let error = unless_hung(pumped).await.unwrap_err();
            assert!(error.message().contains(expected), "{extracts:?} and {loads:?} at {at} of {batches}: {error}");
            assert_eq!(budget.available(), BUDGET);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_loader_waits_for_every_extractor() {
    for (fate, succeeds) in [(Fate::Finishes, true), (Fate::EndsEarly, false)] {
        let (first, input) = channel(&Budget::new(BUDGET));
        let second = first.fork();
        let extract = both(extractor(first, 1, Fate::Finishes, 0), extractor(second, 100, fate, 99));
        let pumped = unless_hung(pump(extract, input, async |input| loader(input, Fate::Finishes, 0).await)).await;
        assert_eq!(pumped.ok().map(|(_, taken, rows)| (taken, rows)), succeeds.then_some((101, 101)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_loader_holds_the_extractor_to_the_budget_and_one_batch() {
    for (size, most_ahead) in [(400, 3), (600, 2), (50 * BUDGET, 1)] {
        let (mut out, input) = channel(&Budget::new(BUDGET));
        let sent = &AtomicUsize::new(0);
        let extract = async move {
            for _ in 0..20 {
                out.send(batch(size)).await?;
                sent.fetch_add(1, Ordering::SeqCst);
            }
            out.end().await
        };
        let load = async |input: &mut Receiver| {
            let (mut written, mut ahead) = (0, 0);
            while let Some(_parcel) = input.next().await? {
                tokio::time::sleep(Duration::from_secs(1)).await;
                ahead = ahead.max(sent.load(Ordering::SeqCst) - written);
                written += 1;
            }
            Ok((written, ahead))
        };
        assert_eq!(unless_hung(pump(extract, input, load)).await.unwrap().1, (20, most_ahead));
    }
}

#[tokio::test(start_paused = true)]
async fn a_blocked_job_that_holds_the_whole_budget_starves_no_other() {
    let budget = Budget::new(BUDGET);
    let (mut blocked, _its_loader) = channel(&budget);
    blocked.send(batch(BUDGET)).await.unwrap();
    let (out, input) = channel(&budget);
    let pumped =
        pump(extractor(out, 10, Fate::Finishes, 0), input, async |input| loader(input, Fate::Finishes, 0).await);
    assert_eq!(unless_hung(pumped).await.unwrap().1, 10);
}
