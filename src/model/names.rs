//! Small sets of fixed words.

macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $field:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        impl $name {
            /// The word that JSON uses.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(word: &str) -> $crate::Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::Error::record($field, format!("is {word:.40?}, and must be one of {:?}", [$($word),+]))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use words;

words! {
    /// How an exchange's response ended.
    Status, "status" {
        /// It has not ended.
        Pending = "pending",
        /// It is complete.
        Ok = "ok",
        /// It failed.
        Error = "error",
        /// The user stopped it.
        Cancelled = "cancelled",
    }
}

words! {
    /// Whether a conversation may resume at a node.
    Checkpoint, "checkpoint" {
        /// The response has not settled.
        Candidate = "candidate",
        /// The node's state was captured whole.
        Valid = "valid",
        /// A capture failed, or the conversation moved on before the response settled.
        Invalid = "invalid",
    }
}

words! {
    /// How a state entry relates to those above it.
    Mode, "mode" {
        /// It extends the parent's state.
        Delta = "delta",
        /// It stands alone.
        Snapshot = "snapshot",
    }
}
