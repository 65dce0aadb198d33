//! Writes the rows that stay of each file that changes, and then the new rows.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array, cast::AsArray, types::UInt64Type};
use arrow_select::filter::filter_record_batch;
use arrow_select::interleave::interleave;
use arrow_select::take::take;
use async_trait::async_trait;
use engine_contract::batch::unbuilt;
use engine_contract::sorter::{Sorted, no_scratch};
use engine_contract::{Batch, BatchBuilder, Error, Layout, Literal, Notes, Result};

use super::entry::{NEVER, NEW, Verdict, tombstone};
use super::scan::{Described, Old};
use super::{Desk, cut_short};
use crate::formats::Outlet;
use crate::pipeline::blocking;
use crate::target::parts::{Parts, padded};
use crate::target::place::Held;
use crate::target::shelf::Shelf;
use crate::target::stream::{Staging, Written};

struct Editor {
    verdicts: Sorted<4>,
    old: Arc<Old>,
    /// The file or the new batch that is being edited, the rows of it so far, and the column that a stamp goes to.
    source: u64,
    rows: u64,
    stamped: Option<usize>,
    /// By new batch: the values that its rows inherit, after each row's number.
    legacies: Shelf,
}

impl Editor {
    fn edit(&mut self, batch: &Batch) -> Result<Batch> {
        let (first, source, layout) = (self.rows, self.source, self.old.whole.clone());
        self.rows += batch.rows as u64;
        let (mut kept, mut stamps, mut heirs) = (vec![true; batch.rows], Vec::new(), Vec::new());
        while let Some(words) =
            self.verdicts.take_if(|words| (words[0], words[1]) < (source, self.rows)).map_err(no_scratch)?
        {
            // Those of a file that goes whole are passed over.
            let Some(row) = (words[0] == source).then(|| (words[1] - first) as usize) else { continue };
            let verdict = Verdict::of_words(words);
            kept[row] = matches!(verdict, Verdict::Stamp(_));
            match verdict {
                Verdict::Drop => {}
                Verdict::Stamp(time) => stamps.push((row, time)),
                Verdict::Bequeath(heir) => heirs.push((row as u64, heir)),
            }
        }
        let mut arrays = batch.arrow()?.columns().to_vec();
        if !heirs.is_empty() {
            self.bequeath(&arrays[self.old.width..], &heirs)?;
        }
        if let Some(at) = self.stamped.filter(|_| !stamps.is_empty()) {
            arrays[at] = stamp(&arrays[at], layout.only(&[at]), &stamps)?;
        }
        let edited = Batch::of_arrays(&layout, arrays)?;
        Ok(filter_record_batch(edited.arrow()?, &BooleanArray::from(kept)).map_err(unbuilt)?.into())
    }

    fn bequeath(&mut self, extras: &[ArrayRef], heirs: &[(u64, (u64, u64))]) -> Result<()> {
        let rows = UInt64Array::from_iter_values(heirs.iter().map(|(row, _)| *row));
        let numbers: ArrayRef = Arc::new(UInt64Array::from_iter_values(heirs.iter().map(|(_, (_, row))| *row)));
        let arrays = [Ok(numbers)].into_iter().chain(extras.iter().map(|array| take(array, &rows, None)));
        let arrays = arrays.collect::<Result<Vec<_>, _>>().map_err(unbuilt)?;
        let legacy = RecordBatch::try_from_iter_with_nullable(arrays.into_iter().map(|array| ("", array, true)));
        self.legacies
            .deal(legacy.map_err(unbuilt)?, &Vec::from_iter(heirs.iter().map(|(_, (batch, _))| *batch as usize)))
    }

    /// A new batch, whole.
    fn inherit(&self, number: usize, batch: &Batch) -> Result<Batch> {
        let whole = padded(batch, &self.old.whole)?;
        let legacies = self.legacies.chunks(number).iter().map(|chunk| self.legacies.get(chunk));
        let legacies = legacies.collect::<Result<Vec<_>>>()?;
        let mut picks = Vec::from_iter((0..batch.rows).map(|row| (0, row)));
        for (nth, legacy) in legacies.iter().enumerate() {
            let heirs = legacy.column(0).as_primitive::<UInt64Type>().values().iter();
            heirs.enumerate().for_each(|(row, heir)| picks[*heir as usize] = (nth + 1, row));
        }
        let mut arrays = whole.arrow()?.columns().to_vec();
        for (extra, array) in arrays[self.old.width..].iter_mut().enumerate() {
            let all = [&*array].into_iter().chain(legacies.iter().map(|legacy| legacy.column(extra + 1)));
            *array = interleave(&Vec::from_iter(all.map(|array| &**array)), &picks).map_err(unbuilt)?;
        }
        Batch::of_arrays(&self.old.whole, arrays)
    }
}

/// The array with these times in these rows.
fn stamp(array: &ArrayRef, layout: Layout, stamps: &[(usize, i64)]) -> Result<ArrayRef> {
    let (ty, mut picks) = (layout.fields[0].ty, Vec::from_iter((0..array.len()).map(|row| (0, row))));
    let mut builder = BatchBuilder::new(&layout.into(), stamps.len());
    for (nth, (row, time)) in stamps.iter().enumerate() {
        let time = if *time == NEVER { Literal::Null } else { Literal::Instant(*time).stored_in(ty) };
        builder.push_rare(0, time.value());
        builder.end_row()?;
        picks[*row] = (1, nth);
    }
    interleave(&[array, builder.finish()?.arrow()?.column(0)], &picks).map_err(unbuilt)
}

struct Edited {
    /// Absent only while a thread works on it.
    editor: Option<Editor>,
    parts: Parts,
}

impl Edited {
    fn begin(&mut self, source: u64, stamped: Option<usize>) -> Result<()> {
        let editor = self.editor.as_mut().ok_or_else(cut_short)?;
        (editor.source, editor.rows, editor.stamped) = (source, 0, stamped);
        Ok(())
    }

    async fn write(&mut self, make: impl FnOnce(&mut Editor) -> Result<Batch> + Send + 'static) -> Result<()> {
        let mut editor = self.editor.take().ok_or_else(cut_short)?;
        let (batch, editor) = blocking(move || {
            let batch = make(&mut editor)?;
            Ok((editor.edit(&batch)?, editor))
        })
        .await?;
        self.editor = Some(editor);
        self.parts.send(batch).await
    }
}

#[async_trait]
impl Outlet for Edited {
    async fn send(&mut self, batch: Batch) -> Result<()> {
        self.write(|_| Ok(batch)).await
    }
}

/// Also returns the files that are to go.
pub async fn rewrite(
    Desk { load, shelf, batches, verdicts, fates, .. }: Desk,
    staging: &Arc<Staging>,
    old: &Arc<Old>,
    files: impl Iterator<Item = (&Held, Option<Described>)> + Send,
    notes: &Notes,
) -> Result<(Written, Vec<Held>)> {
    let verdicts = blocking(move || verdicts.sorted().map_err(no_scratch)).await?;
    let editor = Editor { verdicts, old: old.clone(), source: 0, rows: 0, stamped: None, legacies: Shelf::default() };
    let (mut out, mut gone) =
        (Edited { editor: Some(editor), parts: Parts::new(staging, &old.whole, notes) }, Vec::new());
    // Sqoop's merge leaves one file.
    let takes_all =
        staging.scheme.grows || (staging.numbered.is_some() && (batches > 0 || fates.iter().any(|fate| fate.changes)));
    for (number, ((held, described), fate)) in files.zip(fates).enumerate() {
        if !fate.changes && !takes_all {
            continue;
        }
        gone.push(held.clone());
        let Some((member, foreign)) = described else { continue };
        if fate.changes && fate.dropped == fate.rows {
            continue;
        }
        if let Some(column) = foreign {
            return Err(Error::new(format!(
                "`{}` has a column `{column}`, which other files lack",
                held.file.path.display()
            ))
            .help(
                "writing it again would lose the column: give all the files the same columns, or use `--full-refresh`",
            ));
        }
        out.begin(number as u64, tombstone(&load))?;
        member.read(None, &old.whole, &mut out, notes).await?;
    }
    let shelf = Arc::new(shelf);
    for number in 0..batches as usize {
        let shelf = shelf.clone();
        out.begin(NEW + number as u64, load.history.map(|history| history.from))?;
        out.write(move |editor| {
            editor.legacies.settle()?;
            editor.inherit(number, &shelf.get(&shelf.chunks(number)[0])?.into())
        })
        .await?;
    }
    Ok((out.parts.finish().await?, gone))
}
