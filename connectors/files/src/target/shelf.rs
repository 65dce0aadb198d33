//! Keeps batches in a temporary file, by the number of their bucket.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use engine_contract::Result;
use engine_contract::sorter::no_scratch;

/// Rows are gathered up to this before they are sorted into their buckets.
const GATHERED_BYTES: usize = 16 << 20;
const CHUNK_ROWS: usize = 8192;

/// Its calls may wait on the disk.
#[derive(Default)]
pub struct Shelf {
    file: Option<File>,
    chunks: Vec<Vec<Range<u64>>>,
    /// In the file.
    pub bytes: u64,
    gathered: Vec<RecordBatch>,
    gathered_bytes: usize,
    /// For each bucket, its gathered rows: the batch, and the row in that.
    rows: Vec<Vec<(usize, usize)>>,
    /// Rows that are dealt to the first so many buckets come back in `passed`, and stay off the disk.
    pub passes: usize,
    pub passed: Vec<(usize, RecordBatch)>,
}

fn slot<T: Default>(all: &mut Vec<T>, at: usize) -> &mut T {
    all.resize_with(all.len().max(at + 1), T::default);
    &mut all[at]
}

impl Shelf {
    pub fn put(&mut self, bucket: usize, batch: &RecordBatch) -> Result<()> {
        let bytes = Vec::with_capacity(batch.get_array_memory_size() + 4096);
        let mut writer = StreamWriter::try_new(bytes, batch.schema_ref()).map_err(no_scratch)?;
        writer.write(batch).map_err(no_scratch)?;
        let (bytes, file) = (writer.into_inner().map_err(no_scratch)?, self.file.take());
        let file = self.file.insert(file.map_or_else(tempfile::tempfile, Ok).map_err(no_scratch)?);
        file.write_all_at(&bytes, self.bytes).map_err(no_scratch)?;
        slot(&mut self.chunks, bucket).push(self.bytes..self.bytes + bytes.len() as u64);
        self.bytes += bytes.len() as u64;
        Ok(())
    }

    /// Takes one bucket for each row. [`Shelf::settle`] is due after the last call.
    pub fn deal(&mut self, batch: RecordBatch, buckets: &[usize]) -> Result<()> {
        for (row, bucket) in buckets.iter().enumerate() {
            slot(&mut self.rows, *bucket).push((self.gathered.len(), row));
        }
        self.gathered_bytes += batch.get_array_memory_size() + buckets.len() * size_of::<(usize, usize)>();
        self.gathered.push(batch);
        if self.gathered_bytes < GATHERED_BYTES { Ok(()) } else { self.settle() }
    }

    pub fn settle(&mut self) -> Result<()> {
        let gathered = std::mem::take(&mut self.gathered);
        let gathered = Vec::from_iter(&gathered);
        self.gathered_bytes = 0;
        for (bucket, rows) in std::mem::take(&mut self.rows).into_iter().enumerate() {
            for rows in rows.chunks(CHUNK_ROWS) {
                let chunk = arrow_select::interleave::interleave_record_batch(&gathered, rows).map_err(no_scratch)?;
                if bucket < self.passes {
                    self.passed.push((bucket, chunk));
                } else {
                    self.put(bucket, &chunk)?;
                }
            }
        }
        Ok(())
    }

    pub fn chunks(&self, bucket: usize) -> &[Range<u64>] {
        self.chunks.get(bucket).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, chunk: &Range<u64>) -> Result<RecordBatch> {
        let mut bytes = vec![0; (chunk.end - chunk.start) as usize];
        self.file.iter().try_for_each(|file| file.read_exact_at(&mut bytes, chunk.start)).map_err(no_scratch)?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes)).map_err(no_scratch)?;
        batch.ok_or_else(|| no_scratch("it has lost a batch"))
    }
}
