//! Thirty-two bytes, examined at once with the vectors that every x86-64 and aarch64 CPU has.
//!
//! A profile's strings and cells are short, and are searched through sooner than `memchr` starts.

use wide::u8x16;

#[derive(Clone, Copy)]
pub struct Window([u8x16; 2]);

impl Window {
    pub const BYTES: usize = 32;

    /// `None` if the text ends first.
    #[inline(always)]
    pub fn at(text: &[u8], position: usize) -> Option<Self> {
        text.get(position..)?.first_chunk().map(Self::of)
    }

    /// The start of a text, with zeros after a short one.
    #[inline(always)]
    pub fn padded(text: &[u8]) -> Self {
        Self::at(text, 0).unwrap_or_else(|| {
            let mut bytes = [0; Self::BYTES];
            bytes[..text.len()].copy_from_slice(text);
            Self::of(&bytes)
        })
    }

    #[inline(always)]
    fn of(bytes: &[u8; Self::BYTES]) -> Self {
        let halves = bytes.as_chunks().0;
        Self([u8x16::from_array(halves[0]), u8x16::from_array(halves[1])])
    }

    /// A bit for each byte that equals its counterpart, the first in the lowest place.
    #[inline(always)]
    pub fn same_as(self, other: Self) -> u32 {
        let half = |index: usize| self.0[index].simd_eq(other.0[index]).to_bitmask();
        half(0) | half(1) << 16
    }

    #[inline(always)]
    pub fn places_of(self, byte: u8) -> u32 {
        self.same_as(Self([u8x16::splat(byte); 2]))
    }

    /// How many bytes, from the first, are digits or points.
    #[inline(always)]
    pub fn leading_decimal(self) -> usize {
        // The point, the slash and the ten digits are neighbours.
        let offsets = self.0.map(|half| half - u8x16::splat(b'.'));
        let near = Self(offsets).same_as(Self(offsets.map(|half| half.min(u8x16::splat(11)))));
        (near & !self.places_of(b'/')).trailing_ones() as usize
    }
}
