//! The mistakes. Search the source for a variant to see how small each is.

use std::str::FromStr;

/// A classic way to get Raft wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    /// A vote is not persisted, so a node that restarts can vote twice in a term.
    ForgottenVote,
    /// A leader commits an entry of an earlier term by counting its copies.
    EarlierTermCommit,
    /// A leader answers reads from its own state, though it may have been deposed.
    StaleRead,
    /// Writes are acknowledged without `fsync`.
    MissingSync,
    /// Voters compare the lengths of logs, and not their last terms.
    LongestLogWins,
    /// A follower checks that it has the entry before the new ones, but not that entry's term.
    UncheckedPrefix,
    /// A follower drops what follows the entries in a message, even if none conflicts.
    EagerTruncation,
    /// A request that a client sends again is carried out again.
    RepeatedRetry,
    /// A candidate that stands again keeps the votes of its last term.
    KeptVotes,
    /// A vote that arrives a term late is counted.
    LateVote,
    /// Entries that are overwritten stay on the disk, and come back after a restart.
    UnsavedTruncation,
}

impl Bug {
    /// Each, with the name that it is parsed from.
    pub const ALL: [(&str, Bug); 11] = [
        ("forgotten-vote", Bug::ForgottenVote),
        ("earlier-term-commit", Bug::EarlierTermCommit),
        ("stale-read", Bug::StaleRead),
        ("missing-sync", Bug::MissingSync),
        ("longest-log-wins", Bug::LongestLogWins),
        ("unchecked-prefix", Bug::UncheckedPrefix),
        ("eager-truncation", Bug::EagerTruncation),
        ("repeated-retry", Bug::RepeatedRetry),
        ("kept-votes", Bug::KeptVotes),
        ("late-vote", Bug::LateVote),
        ("unsaved-truncation", Bug::UnsavedTruncation),
    ];
}

impl FromStr for Bug {
    type Err = String;

    fn from_str(text: &str) -> Result<Bug, String> {
        let found = Bug::ALL.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        let names = Bug::ALL.map(|(name, _)| name);
        found.map(|(_, bug)| bug).ok_or_else(|| format!("{text:?} is not one of {names:?}"))
    }
}
