//! 4-bit integers on the host, alone and in pairs.

use std::fmt;
use std::ops::Index;

use bytemuck::{NoUninit, Pod, Zeroable};

macro_rules! nibble {
    ($(#[$doc:meta])* $name:ident, $pair:ident, $byte:ty, $min:literal..=$max:literal, $($wider:ty)+) => {
        $(#[$doc])*
        ///
        /// A tensor holds two in each byte, the first in the low half. On the host each has a byte, and no arithmetic.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, NoUninit)]
        #[repr(transparent)]
        pub struct $name($byte);

        impl $name {
            /// The least value.
            pub const MIN: Self = Self($min);
            /// The greatest value.
            pub const MAX: Self = Self($max);
            /// The bits that it takes in a tensor.
            pub const BITS: u32 = 4;

            /// `None` if `value` is out of range.
            pub const fn new(value: $byte) -> Option<Self> {
                if matches!(value, $min..=$max) { Some(Self(value)) } else { None }
            }

            /// The value.
            pub const fn get(self) -> $byte {
                self.0
            }

            pub(crate) const fn from_low_bits(byte: u8) -> Self {
                Self((byte << 4) as $byte >> 4)
            }
        }

        $(impl From<$name> for $wider {
            fn from(value: $name) -> Self {
                value.0.into()
            }
        })+

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, f)
            }
        }

        #[doc = concat!("Two [`", stringify!($name), "`]s in one byte, for the fields of a struct that a tensor holds.")]
        ///
        #[doc = concat!("In a kernel it is `[", stringify!($name), "; 2]`. Item 0 is the low half.")]
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $pair(u8);

        impl $pair {
            /// The pair of these halves.
            pub const fn new(low: $name, high: $name) -> Self {
                Self(join(low.0 as u8, high.0 as u8))
            }

            /// The pair that lies in this byte.
            pub const fn from_bits(byte: u8) -> Self {
                Self(byte)
            }

            /// Its byte.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The low half, and the high one.
            pub const fn to_array(self) -> [$name; 2] {
                [$name::from_low_bits(self.0), $name::from_low_bits(self.0 >> 4)]
            }
        }

        impl Index<usize> for $pair {
            type Output = $name;

            fn index(&self, half: usize) -> &$name {
                // Half a byte has no address, so the reference is into a table of all values.
                static ALL: [$name; 16] = {
                    let (mut all, mut bits) = ([$name(0); 16], 0);
                    while bits < 16 {
                        all[bits as usize] = $name::from_low_bits(bits);
                        bits += 1;
                    }
                    all
                };
                &ALL[usize::from([self.0 & 15, self.0 >> 4][half])]
            }
        }

        impl fmt::Debug for $pair {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.to_array().fmt(f)
            }
        }
    };
}

nibble! {
    /// An integer from 0 to 15.
    u4, u4x2, u8, 0..=15, u8 u16 i16 u32 i32 u64 i64 usize f32 f64
}

nibble! {
    /// An integer from -8 to 7.
    i4, i4x2, i8, -8..=7, i8 i16 i32 i64 f32 f64
}

const fn join(low: u8, high: u8) -> u8 {
    low & 15 | high << 4
}

/// The low halves of `bytes`, two to a byte.
pub(crate) fn pack(bytes: &[u8]) -> Vec<u8> {
    bytes.chunks(2).map(|pair| join(pair[0], pair.get(1).copied().unwrap_or(0))).collect()
}

/// Fills the low halves of `bytes` from `packed`, from its half number `first`.
pub(crate) fn unpack(packed: &[u8], first: usize, bytes: &mut [u8]) {
    for (half, byte) in (first..).zip(bytes) {
        *byte = packed[half / 2] >> (half % 2 * 4) & 15;
    }
}
