//! Wire types: the shapes of stored files, kept apart from the types that the program works with.
//!
//! Each version of a stored format has a module that declares its shape with [`wire!`]. A change
//! to an internal type then stops that module from compiling, and never changes a file.

use std::collections::BTreeMap;
use std::hash::Hash;

use indexmap::IndexMap;

/// The stored form of `T`. Both conversions move the value.
pub trait Wire<T> {
    fn store(value: T) -> Self;
    fn load(self) -> T;
}

/// Declares wire types, each `for` an internal type, with the conversions both ways.
///
/// - A field is `stored_name: WireType`, with `=> internal_name` if the two names differ.
/// - A variant is `"stored_name" => InternalName`.
/// - `without a, b` names internal fields that this version lacks. They load as their defaults.
///
/// What stands left of `=>` is in users' files. Never change it.
macro_rules! wire {
    ($(
        $(#[$attribute:meta])*
        pub $kind:ident $name:ident for $internal:ty { $($body:tt)* }
        $(without $($absent:ident),+;)?
    )*) => {$(
        $crate::base::wire::wire_item! {
            $(#[$attribute])* pub $kind $name, $internal, { $($body)* } $($($absent)+)?
        }
    )*};
}

macro_rules! wire_item {
    (
        $(#[$attribute:meta])* pub struct $name:ident, $internal:ty,
        { $($(#[$note:meta])* $field:ident: $type:ty $(=> $renamed:ident)?,)* } $($absent:ident)*
    ) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub struct $name { $($(#[$note])* $field: $type,)* }

        impl $crate::base::wire::Wire<$internal> for $name {
            fn store(value: $internal) -> Self {
                type Internal = $internal;
                let Internal { $($($renamed:)? $field,)* $($absent: _,)* } = value;
                Self { $($field: $crate::base::wire::Wire::store($field),)* }
            }

            fn load(self) -> $internal {
                type Internal = $internal;
                $(let $field = $crate::base::wire::Wire::load(self.$field);)*
                Internal { $($($renamed:)? $field,)* $($absent: Default::default(),)* }
            }
        }
    };
    (
        $(#[$attribute:meta])* pub enum $name:ident, $internal:ty,
        { $($stored:literal => $variant:ident,)* }
    ) => {
        #[derive(PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub enum $name { $(#[serde(rename = $stored)] $variant,)* }

        $crate::base::wire::convert!(
            $name, $internal,
            |value| match value { $(<$internal>::$variant => $name::$variant,)* },
            |stored| match stored { $($name::$variant => <$internal>::$variant,)* }
        );
    };
}

/// Joins a wire type to an internal type of another shape: first how to store, then how to load.
macro_rules! convert {
    ($wire:ty, $internal:ty, |$value:pat_param| $store:expr, |$stored:pat_param| $load:expr) => {
        impl $crate::base::wire::Wire<$internal> for $wire {
            fn store($value: $internal) -> Self {
                $store
            }

            fn load(self) -> $internal {
                let $stored = self;
                $load
            }
        }
    };
}
pub(crate) use {convert, wire, wire_item};

macro_rules! unchanged {
    ($($type:ty),*) => { $(convert!($type, $type, |value| value, |stored| stored);)* };
}
unchanged!(bool, u8, u16, u32, u64, usize, i64, f64, String);

impl<T: Copy, const N: usize> Wire<[T; N]> for [T; N] {
    fn store(value: Self) -> Self {
        value
    }

    fn load(self) -> Self {
        self
    }
}

impl<T, U, V: Wire<T>, W: Wire<U>> Wire<(T, U)> for (V, W) {
    fn store((first, second): (T, U)) -> Self {
        (V::store(first), W::store(second))
    }

    fn load(self) -> (T, U) {
        (self.0.load(), self.1.load())
    }
}

impl<T, W: Wire<T>> Wire<Option<T>> for Option<W> {
    fn store(value: Option<T>) -> Self {
        value.map(W::store)
    }

    fn load(self) -> Option<T> {
        self.map(W::load)
    }
}

macro_rules! collection {
    ([$($generics:tt)*] $wire:ty, $internal:ty, $item:ty) => {
        impl<T, W: Wire<T>, $($generics)*> Wire<$internal> for $wire {
            fn store(items: $internal) -> Self {
                items.into_iter().map(<$item>::store).collect()
            }

            fn load(self) -> $internal {
                self.into_iter().map(<$item>::load).collect()
            }
        }
    };
}
collection!([] Vec<W>, Vec<T>, W);
collection!([K: Ord, L: Wire<K> + Ord] BTreeMap<L, W>, BTreeMap<K, T>, (L, W));
collection!([K: Hash + Eq, L: Wire<K> + Hash + Eq] IndexMap<L, W>, IndexMap<K, T>, (L, W));
