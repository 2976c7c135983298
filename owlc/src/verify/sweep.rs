//! Explores a computation stretch by stretch, and merges the runs that meet.
//!
//! Branches in sequence would multiply the paths. So a run may stop at a place, and all
//! that stop there go on as one, which stands for every execution that any of them did.
//! Where runs stop affects only the work and whether a proof is found, never its truth.

use std::collections::BTreeMap;

use super::merge::Merge;
use super::oracle::Condition;
use super::paths::Paths;
use super::refusal::Result;

/// The state of a computation that has stopped on some path.
pub(super) trait Run: Clone {
    /// Whether the two will do the same steps, and differ only in what `merge` can unite.
    fn is_like(&self, other: &Self) -> bool;

    /// One run for all of `runs`, unless their values are of different kinds.
    fn merge(runs: &[&Self], merge: &mut Merge<'_>) -> Result<Option<Self>>;
}

/// `advance` takes a run, or `None` at the start, to its next stop or to its end.
/// Each stop has a place, and places must increase along a path.
pub(super) fn sweep<P: Ord, R: Run>(
    paths: &Paths<'_>,
    mut advance: impl FnMut(Option<R>) -> Result<Option<(P, R)>>,
) -> Result<()> {
    let mut waiting: BTreeMap<P, Vec<(Vec<Condition>, R)>> = BTreeMap::new();
    let mut ready = vec![(Vec::new(), None)];
    loop {
        for (given, run) in ready.drain(..) {
            paths.explore(given, || {
                if let Some((place, run)) = advance(run.clone())? {
                    waiting
                        .entry(place)
                        .or_default()
                        .push((paths.choices(), run));
                }
                Ok(())
            })?;
        }
        let Some((_, mut arrived)) = waiting.pop_first() else {
            return Ok(());
        };
        while let Some(first) = arrived.first().map(|(_, run)| run.clone()) {
            let mut group = vec![arrived.remove(0)];
            group.extend(arrived.extract_if(.., |(_, run)| first.is_like(run)));
            if let Some(merged) = merged(paths, &group)? {
                group = vec![merged];
            }
            ready.extend(group.into_iter().map(|(given, run)| (given, Some(run))));
        }
    }
}

fn merged<R: Run>(
    paths: &Paths<'_>,
    group: &[(Vec<Condition>, R)],
) -> Result<Option<(Vec<Condition>, R)>> {
    let (conditions, runs): (Vec<_>, Vec<_>) =
        group.iter().map(|(given, run)| (&given[..], run)).unzip();
    let Some(mut merge) = Merge::of(paths, conditions)? else {
        return Ok(None);
    };
    Ok(R::merge(&runs, &mut merge)?.map(|run| (merge.conditions, run)))
}
