//! One row of a timeline. It merges its shortest pieces as it grows, so its size is bounded however
//! many are pushed, and each style's time and count stay exact.

/// No row keeps more pieces than this.
const MOST_PIECES: usize = 8192;

/// A stretch of a row: one occurrence, or several short ones of one style.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Piece<S> {
    pub start: i64,
    pub length: i64,
    /// A position in the chart's styles.
    pub style: u8,
    pub count: i64,
    /// The time of its occurrences together, which is less than `length` if gaps lie between them.
    pub busy: i64,
    /// What its longest occurrence is, and how long that is.
    pub subject: S,
    pub longest: i64,
}

/// Pieces in order, without overlaps, between 0 and `span`.
pub struct Row<S> {
    span: i64,
    /// Pieces shorter than this have been merged.
    resolution: i64,
    pub pieces: Vec<Piece<S>>,
}

impl<S: Copy> Row<S> {
    pub fn new(span: i64) -> Self {
        Self::of(span, Vec::new())
    }

    pub fn of(span: i64, pieces: Vec<Piece<S>>) -> Self {
        Self { span, resolution: 1, pieces }
    }

    pub fn end(&self) -> i64 {
        self.pieces.last().map_or(0, |last| last.start + last.length)
    }

    /// Adds the part of `start..end` that lies after the last piece and inside the row.
    pub fn push(&mut self, start: i64, end: i64, style: u8, subject: S) {
        let (start, end) = (start.max(self.end()), end.min(self.span));
        if start < end {
            let length = end - start;
            let (count, busy, longest) = (1, length, length);
            self.pieces.push(Piece { start, length, style, count, busy, subject, longest });
            if self.pieces.len() >= 2 * MOST_PIECES {
                self.reduce(MOST_PIECES);
            }
        }
    }

    /// Halves the detail until at most `most` pieces are left, or one of each style.
    pub fn reduce(&mut self, most: usize) {
        // Work comes in bursts, so a resolution much finer than an even division is often enough.
        const INITIAL_FINENESS: i64 = 16;
        let most = most.clamp(1, MOST_PIECES);
        while self.pieces.len() > most {
            self.resolution = self.resolution.max(self.span / (most as i64 * INITIAL_FINENESS));
            self.merge();
            if self.pieces.len() <= most || self.resolution >= self.span {
                break;
            }
            self.resolution = self.resolution.saturating_mul(2);
        }
    }

    /// The short pieces that start within one step of the resolution become a piece per style, and divide the stretch
    /// that they covered in proportion to their time.
    fn merge(&mut self) {
        let resolution = self.resolution;
        let (mut read, mut written, mut merged) = (0, 0, Vec::<Piece<S>>::new());
        while let Some(head) = self.pieces.get(read) {
            let limit = (head.start - head.start % resolution).saturating_add(resolution);
            let rest = &self.pieces[read..];
            let short =
                rest.iter().take_while(|piece| piece.start < limit && piece.length < resolution);
            let run = &rest[..short.count().max(1)];
            merged.clear();
            for piece in run {
                match merged.iter_mut().find(|known| known.style == piece.style) {
                    Some(known) => known.absorb(piece),
                    None => merged.push(*piece),
                }
            }
            if merged.len() < run.len() {
                let last = &run[run.len() - 1];
                spread(&mut merged, head.start, last.start + last.length);
            }
            read += run.len();
            self.pieces[written..][..merged.len()].copy_from_slice(&merged);
            written += merged.len();
        }
        self.pieces.truncate(written);
    }
}

impl<S: Copy> Piece<S> {
    fn absorb(&mut self, other: &Self) {
        (self.count, self.busy) = (self.count + other.count, self.busy + other.busy);
        if other.longest > self.longest {
            (self.subject, self.longest) = (other.subject, other.longest);
        }
    }
}

/// Lays pieces side by side from `start` to `end`. A single occurrence keeps its length.
fn spread<S>(pieces: &mut [Piece<S>], mut start: i64, end: i64) {
    let busy: i64 = pieces.iter().map(|piece| piece.busy).sum();
    let slack = i128::from(end - start - busy);
    for piece in pieces {
        let room = piece.busy + (slack * i128::from(piece.busy) / i128::from(busy.max(1))) as i64;
        (piece.start, piece.length) = (start, if piece.count > 1 { room } else { piece.busy });
        start += room;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_million_short_pieces_merge_and_the_long_one_among_them_stays_as_it_is() {
        let mut row = Row::new(20_000_000);
        (0..500_000).for_each(|index| row.push(index * 10, index * 10 + 4, 0, "short"));
        row.push(5_000_000, 9_000_000, 0, "long");
        (900_000..1_400_000).for_each(|index| row.push(index * 10, index * 10 + 4, 0, "short"));
        assert!(row.pieces.len() < 2 * MOST_PIECES);
        row.reduce(1000);
        assert!((400..=1000).contains(&row.pieces.len()), "{}", row.pieces.len());
        let long = row.pieces.iter().find(|piece| piece.subject == "long").unwrap();
        assert_eq!((long.start, long.length, long.count), (5_000_000, 4_000_000, 1));
        assert_eq!(row.pieces.iter().map(|piece| piece.busy).sum::<i64>(), 8_000_000);
    }

    proptest! {
        #![proptest_config(crate::base::testing::seeded(128))]

        #[test]
        fn reducing_keeps_the_order_and_each_styles_time_and_count(
            drawn in prop::collection::vec((0..40_i64, 1..60_i64, 0..3_u8), 1..300),
            most in 6..50_usize,
        ) {
            let span = drawn.iter().map(|(gap, length, _)| gap + length).sum();
            let (mut row, mut expected) = (Row::new(span), [(0, 0); 3]);
            for &(gap, length, style) in &drawn {
                row.push(row.end() + gap, row.end() + gap + length, style, ());
                let (count, busy) = &mut expected[usize::from(style)];
                (*count, *busy) = (*count + 1, *busy + length);
            }
            row.reduce(most);
            let mut found = [(0, 0); 3];
            for piece in &row.pieces {
                let (count, busy) = &mut found[usize::from(piece.style)];
                (*count, *busy) = (*count + piece.count, *busy + piece.busy);
                prop_assert!(piece.busy <= piece.length);
            }
            prop_assert_eq!(found, expected);
            prop_assert!(row.pieces.len() <= most && row.end() <= span);
            prop_assert!(row.pieces.is_sorted_by(|a, b| a.start + a.length <= b.start));
        }
    }
}
