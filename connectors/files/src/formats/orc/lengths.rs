//! Adds up the lengths of lists and maps, for which `orc-rust` would allocate before it reads one item.

use orc_rust::proto::StripeFooter;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind as Stream;
use orc_rust::proto::r#type::Kind;

use super::guard::Fault;
use super::tail::{Tail, plain};
use crate::store::Opened;

/// Counts below this cost little, whatever the statistics say.
const HARMLESS: u64 = 1 << 20;
/// Two bytes of a stream of NULLs stand for 130 times 8 values at most.
const NULLS_A_BYTE: u64 = 520;

/// Refuses a stripe, which starts at `offset`, whose dictionaries, lists or maps claim more values than there are.
pub fn check(file: &Opened, tail: &Tail, stripe: &StripeFooter, offset: u64) -> Result<(), Fault> {
    let counted =
        |column: usize| tail.footer.statistics.get(column).map_or(0, |own| own.number_of_values()).max(HARMLESS);
    let read = |column: usize, kind: Stream| -> Result<Vec<u8>, Fault> {
        let mut start = offset;
        for stream in &stripe.streams {
            if stream.column() as usize == column && stream.kind() == kind {
                return plain(file.range(start, stream.length() as usize)?, &tail.metadata, 256 << 20);
            }
            start = start.saturating_add(stream.length());
        }
        Ok(Vec::new())
    };
    for (column, (encoding, ty)) in stripe.columns.iter().zip(&tail.footer.types).enumerate() {
        if u64::from(encoding.dictionary_size()) > counted(column) {
            return Err("a dictionary has more entries than its column has values".into());
        }
        if let Kind::List | Kind::Map = ty.kind() {
            let (lengths, item) = (read(column, Stream::Length)?, column + 1);
            let total = sum(&lengths, encoding.kind() == Encoding::DirectV2).ok_or("a list's lengths are not valid")?;
            let nulls = total.saturating_sub(counted(item));
            if nulls > 0 && nulls > read(item, Stream::Present)?.len() as u64 * NULLS_A_BYTE {
                return Err("its lists are longer than their items are many".into());
            }
        }
    }
    Ok(())
}

/// The bytes that are left of unsigned numbers in run-length encoding.
struct Runs<'a>(&'a [u8]);

fn sum(bytes: &[u8], version_2: bool) -> Option<u64> {
    let (mut runs, mut total) = (Runs(bytes), 0u64);
    while !runs.0.is_empty() {
        let run = if version_2 { runs.version_2() } else { runs.version_1() };
        total = total.checked_add(run?.try_into().ok()?)?;
    }
    Some(total)
}

/// The widths that five bits can name.
fn width(code: u8) -> usize {
    match usize::from(code & 31) {
        code @ ..24 => code + 1,
        code => [26, 28, 30, 32, 40, 48, 56, 64][code - 24],
    }
}

impl Runs<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn varint(&mut self) -> Option<i128> {
        let bytes = self.0.split_off(..=self.0.iter().take(10).position(|byte| *byte < 0x80)?)?;
        Some(bytes.iter().rfold(0, |number, byte| number << 7 | i128::from(byte & 0x7F)))
    }

    /// `count` numbers of `width` bits, high bit first.
    fn packed(&mut self, count: usize, width: usize) -> Option<impl Iterator<Item = i128>> {
        let bytes = self.0.split_off(..(count * width).div_ceil(8))?;
        Some((1..=count).map(move |at| {
            let (start, end) = ((at - 1) * width, at * width);
            let around = bytes[start / 8..end.div_ceil(8)].iter().fold(0, |bits, byte| bits << 8 | i128::from(*byte));
            around >> (end.next_multiple_of(8) - end) & ((1 << width) - 1)
        }))
    }

    /// The sum of one run.
    fn version_1(&mut self) -> Option<i128> {
        match i128::from(self.byte()? as i8) {
            literals @ ..0 => (literals..0).map(|_| self.varint()).sum(),
            length => {
                let (count, step) = (length + 3, i128::from(self.byte()? as i8));
                Some(count * self.varint()? + step * count * (count - 1) / 2)
            }
        }
    }

    fn version_2(&mut self) -> Option<i128> {
        let head = self.byte()?;
        if head >> 6 == 0 {
            return Some(self.packed(1, usize::from(head >> 3) * 8 + 8)?.next()? * i128::from((head & 7) + 3));
        }
        let (bits, count) = (width(head >> 1), usize::from(head & 1) * 256 + usize::from(self.byte()?) + 1);
        match head >> 6 {
            1 => Some(self.packed(count, bits)?.sum()),
            // A base, what each number has above it, and patches with the high bits of a few.
            2 => {
                let (third, fourth) = (self.byte()?, self.byte()?);
                let (base_bits, patch_bits) = (usize::from(third >> 5) * 8 + 8, width(third));
                let (base, sign) = (self.packed(1, base_bits)?.next()?, 1 << (base_bits - 1));
                let base = if base >= sign { sign - base } else { base };
                let above: i128 = self.packed(count, bits)?.sum();
                let entry = (0..32).map(width).find(|entry| *entry > patch_bits + usize::from(fourth >> 5))?;
                let patches: i128 =
                    self.packed((fourth & 31).into(), entry)?.map(|own| own & ((1 << patch_bits) - 1)).sum();
                patches.checked_mul(1 << bits)?.checked_add(base * count as i128 + above)
            }
            // A first number and a first step, and then the sizes of the other steps, unless all are alike.
            _ => {
                let (first, zigzag) = (self.varint()?, self.varint()?);
                let (step, length) = (zigzag >> 1 ^ -(zigzag & 1), count as i128);
                let all_alike = length * first + step * length * (length - 1) / 2;
                if head >> 1 & 31 == 0 {
                    return Some(all_alike);
                }
                let sizes = self.packed(count.checked_sub(2)?, bits)?.zip((1..length - 1).rev());
                let later: i128 = sizes.map(|(size, numbers)| size * numbers).sum();
                Some(length * first + step * (length - 1) + if step < 0 { -later } else { later })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::sum;

    #[test]
    fn every_kind_of_run_adds_up() {
        assert_eq!(sum(&[0x61, 0x00, 0x07], false), Some(700));
        assert_eq!(sum(&[0x61, 0xFF, 0x64], false), Some(5050));
        assert_eq!(sum(&[0xFB, 0x02, 0x03, 0x06, 0x07, 0x0B], false), Some(29));
        assert_eq!(sum(&[0x0A, 0x27, 0x10], true), Some(50_000));
        assert_eq!(sum(&[0x5E, 0x03, 0x5C, 0xA1, 0xAB, 0x1E, 0xDE, 0xAD, 0xBE, 0xEF], true), Some(173_403));
        assert_eq!(sum(&[0xC6, 0x09, 0x02, 0x02, 0x22, 0x42, 0x42, 0x46], true), Some(129));
        // 2030, 2000, 2020 and 1000000, with the last one's high bits in a patch.
        assert_eq!(
            sum(&[0x8E, 0x03, 0x2B, 0x21, 0x07, 0xD0, 0x1E, 0x00, 0x14, 0x70, 0xFC, 0xE8], true),
            Some(1_006_050)
        );
        assert_eq!(sum(&[0x5E, 0x03, 0x5C], true), None);
    }
}
