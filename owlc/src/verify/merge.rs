//! Makes one value of those that a variable has on several paths.
//!
//! The paths are called arrivals, and an execution takes exactly one. The merged value must
//! equal that arrival's. Booleans and the choice of a variant are kept exactly. Other
//! terms that differ become a [`Node::Merged`], of which Z3 learns no more than a fixed length.
//! Two variables get the same one only if they are equal on every arrival.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rpds::List;

use super::oracle::Condition;
use super::paths::Paths;
use super::refusal::Result;
use super::term::{Node, Sort, Term};
use crate::spec::Function::{And, Difference, Equal, Minimum, Not, Sum};

/// The values of Owl and those of Rust, as far as merging needs to know them.
pub(super) trait Mergeable: Clone {
    /// The value that is `then` if the term is true, and else `otherwise`. Both are variants.
    fn either(condition: Term, then: Self, otherwise: Self) -> Self;
    fn as_either(&self) -> Option<(Term, &Self, &Self)>;
    fn is_variant(&self) -> bool;
    /// Whether the two differ at most in their `contents`.
    fn is_like(&self, other: &Self) -> bool;
    /// The terms and the values directly within it.
    fn contents(&mut self) -> (Option<&mut Term>, Vec<&mut Self>);

    /// The value with its variant known, for which the path may fork.
    fn decided(&self, paths: &Paths<'_>) -> Result<&Self> {
        let mut value = self;
        while let Some((condition, then, otherwise)) = value.as_either() {
            value = if paths.decide(condition)? {
                then
            } else {
                otherwise
            };
        }
        Ok(value)
    }

    /// The value with every variant within it known.
    fn all_decided(&self, paths: &Paths<'_>) -> Result<Self> {
        let mut value = self.decided(paths)?.clone();
        for part in value.contents().1 {
            *part = part.all_decided(paths)?;
        }
        Ok(value)
    }
}

/// A variable's value on some of the arrivals, each given by its index.
type Column<V> = Vec<(usize, V)>;

pub(super) struct Merge<'a> {
    paths: &'a Paths<'a>,
    arrivals: Vec<&'a [Condition]>,
    /// For each arrival, a term that is true if the execution takes it, and false if it takes another.
    selectors: Vec<Term>,
    /// What holds on every arrival.
    pub conditions: Vec<Condition>,
    merged: Vec<(Column<Term>, Term)>,
    /// How many of those a new column is compared with by Z3.
    compared: usize,
}

impl<'a> Merge<'a> {
    /// `None` unless there are several arrivals, of which each two disagree on a condition.
    pub(super) fn of(paths: &'a Paths<'a>, arrivals: Vec<&'a [Condition]>) -> Result<Option<Self>> {
        let [first, _, ..] = arrivals[..] else {
            return Ok(None);
        };
        let is_shared = |at: &usize| arrivals.iter().all(|it| it.get(*at) == first.get(*at));
        let shared = (0..first.len()).take_while(is_shared).count();
        let own: Vec<BTreeSet<Condition>> = arrivals
            .iter()
            .map(|it| it[shared..].iter().copied().collect())
            .collect();
        let mut conditions = first.to_vec();
        let later = conditions.split_off(shared).into_iter();
        conditions.extend(later.filter(|it| own.iter().all(|own| own.contains(it))));

        let terms = &paths.terms;
        let mut selectors = Vec::new();
        for (index, ours) in own.iter().enumerate() {
            let mut telling = BTreeSet::new();
            for theirs in &own[index + 1..] {
                paths.step()?;
                match ours
                    .iter()
                    .find(|(term, value)| theirs.contains(&(*term, !value)))
                {
                    Some(condition) => telling.insert(*condition),
                    None => return Ok(None),
                };
            }
            // These rule out the later arrivals, and the earlier ones' selectors rule out those.
            let earlier = selectors.iter().map(|selector| (*selector, false));
            let selector =
                earlier
                    .chain(telling)
                    .fold(terms.boolean(true), |all, (term, value)| {
                        terms.apply(
                            And,
                            &[
                                all,
                                if value {
                                    term
                                } else {
                                    terms.apply(Not, &[term])
                                },
                            ],
                        )
                    });
            selectors.push(selector);
        }
        let (merged, compared) = Default::default();
        Ok(Some(Self {
            paths,
            arrivals,
            selectors,
            conditions,
            merged,
            compared,
        }))
    }

    /// From here on a column is also compared by Z3 with those so far, which the other side spelt.
    pub(super) fn change_sides(&mut self) {
        self.compared = self.merged.len();
    }

    /// Merges the variables in scope on each arrival, the innermost first.
    pub(super) fn scopes<K: Clone + PartialEq, V: Mergeable>(
        &mut self,
        mut scopes: Vec<List<(K, V)>>,
    ) -> Result<Option<List<(K, V)>>> {
        let mut merged = Vec::new();
        // The variables from before the arrivals parted are the very same entries.
        let address = |scope: &List<(K, V)>| scope.first().map(std::ptr::from_ref);
        while scopes
            .iter()
            .any(|scope| address(scope) != address(&scopes[0]))
        {
            let entries: Option<Vec<&(K, V)>> = scopes.iter().map(List::first).collect();
            let Some(entries) = entries.filter(|all| all.iter().all(|it| it.0 == all[0].0)) else {
                return Ok(None);
            };
            let Some(value) =
                self.value(entries.iter().map(|it| it.1.clone()).enumerate().collect())?
            else {
                return Ok(None);
            };
            merged.push((entries[0].0.clone(), value));
            for scope in &mut scopes {
                scope.drop_first_mut();
            }
        }
        let merged = merged.into_iter().rev();
        Ok(Some(merged.fold(scopes.swap_remove(0), |scope, entry| {
            scope.push_front(entry)
        })))
    }

    fn value<V: Mergeable>(&mut self, column: Column<V>) -> Result<Option<V>> {
        let terms = &self.paths.terms;
        // Each kind of value, with the condition under which an arrival has it.
        let mut kinds: Vec<(Column<Term>, Column<V>)> = Vec::new();
        let mut pending: Vec<_> = column
            .iter()
            .rev()
            .map(|(at, value)| (*at, terms.boolean(true), value))
            .collect();
        while let Some((at, when, value)) = pending.pop() {
            self.paths.step()?;
            if let Some((condition, then, otherwise)) = value.as_either() {
                pending.push((
                    at,
                    terms.apply(And, &[when, terms.apply(Not, &[condition])]),
                    otherwise,
                ));
                pending.push((at, terms.apply(And, &[when, condition]), then));
                continue;
            }
            match kinds
                .iter_mut()
                .find(|(_, values)| values[0].1.is_like(value))
            {
                Some((whens, _)) if whens.iter().any(|it| it.0 == at) => return Ok(None),
                Some((whens, values)) => {
                    whens.push((at, when));
                    values.push((at, value.clone()));
                }
                None => kinds.push((vec![(at, when)], vec![(at, value.clone())])),
            }
        }
        if kinds.len() > 1 && !kinds.iter().all(|(_, values)| values[0].1.is_variant()) {
            return Ok(None);
        }
        let mut merged = None;
        for (whens, values) in kinds.into_iter().rev() {
            let Some(value) = self.alike(values)? else {
                return Ok(None);
            };
            merged = Some(match merged {
                Some(later) => V::either(self.any(&whens), value, later),
                None => value,
            });
        }
        Ok(merged)
    }

    fn alike<V: Mergeable>(&mut self, mut column: Column<V>) -> Result<Option<V>> {
        let mut merged = column[0].1.clone();
        let contents: Column<_> = column
            .iter_mut()
            .map(|(at, value)| (*at, value.contents()))
            .collect();
        let (term, parts) = merged.contents();
        if let Some(term) = term {
            let terms = contents
                .iter()
                .filter_map(|(at, it)| Some((*at, **it.0.as_ref()?)));
            match self.term(terms.collect())? {
                Some(merged) => *term = merged,
                None => return Ok(None),
            }
        }
        for (index, part) in parts.into_iter().enumerate() {
            match self.value(
                contents
                    .iter()
                    .map(|(at, it)| (*at, it.1[index].clone()))
                    .collect(),
            )? {
                Some(merged) => *part = merged,
                None => return Ok(None),
            }
        }
        Ok(Some(merged))
    }

    /// Whether the execution takes one of these arrivals, and that one's term is true.
    fn any(&self, column: &[(usize, Term)]) -> Term {
        let terms = &self.paths.terms;
        let not = |term| terms.apply(Not, &[term]);
        not(column.iter().fold(terms.boolean(true), |none, (at, term)| {
            terms.apply(
                And,
                &[none, not(terms.apply(And, &[self.selectors[*at], *term]))],
            )
        }))
    }

    pub(super) fn term(&mut self, mut column: Column<Term>) -> Result<Option<Term>> {
        let terms = &self.paths.terms;
        let is_uniform = |column: &Column<Term>| column.iter().all(|it| it.1 == column[0].1);
        let mut sort = terms.sort(column[0].1);
        if column.iter().any(|it| terms.sort(it.1) != sort) {
            return Ok(None);
        }
        if sort == Sort::Int && !is_uniform(&column) {
            for (at, term) in &mut column {
                *term = self.constant(*at, *term).unwrap_or(*term);
            }
        }
        let first = column[0].1;
        if sort == Sort::Bytes(None) {
            sort = Sort::Bytes(self.fixed_length(&column)?);
        }
        if is_uniform(&column) {
            if let Sort::Bytes(Some(length)) = sort {
                self.remember(&column, terms.has_length(first, length));
            }
            return Ok(Some(first));
        }
        if sort == Sort::Bool {
            return Ok(Some(self.any(&column)));
        }
        let merged = match self.earlier(&column)? {
            Some(merged) => merged,
            None => terms.merged(sort, column.iter().map(|it| it.1).collect()),
        };
        self.merged.push((column, merged));
        Ok(Some(merged))
    }

    /// Keeps a fact that holds on the arrivals of `column`.
    fn remember(&mut self, column: &Column<Term>, fact: Term) {
        let terms = &self.paths.terms;
        if terms.node(fact) != Node::Bool(true) && !self.conditions.contains(&(fact, true)) {
            let fails: Column<_> = column
                .iter()
                .map(|it| (it.0, terms.apply(Not, &[fact])))
                .collect();
            let condition = (self.any(&fails), false);
            self.paths.oracle.confine(condition.0, fact);
            self.conditions
                .extend((!self.conditions.contains(&condition)).then_some(condition));
        }
    }

    /// The merged term of a column that equals this one on every arrival.
    fn earlier(&self, column: &Column<Term>) -> Result<Option<Term>> {
        if let Some((_, merged)) = self.merged.iter().find(|it| it.0 == *column) {
            return Ok(Some(*merged));
        }
        for (other, merged) in &self.merged[..self.compared] {
            let mut is_equal = other.len() == column.len();
            for (ours, theirs) in column.iter().zip(other) {
                is_equal =
                    is_equal && ours.0 == theirs.0 && self.are_equal(ours.0, ours.1, theirs.1)?;
            }
            if is_equal {
                return Ok(Some(*merged));
            }
        }
        Ok(None)
    }

    fn are_equal(&self, arrival: usize, left: Term, right: Term) -> Result<bool> {
        self.paths
            .oracle
            .proves_equal(&self.paths.terms, self.arrivals[arrival], left, right)
    }

    /// The length that the bytes have on every arrival, if it is one number.
    fn fixed_length(&self, column: &Column<Term>) -> Result<Option<usize>> {
        let terms = &self.paths.terms;
        let lengths = column.iter().map(|(at, bytes)| (*at, terms.length(*bytes)));
        let Some(guess) = lengths
            .clone()
            .find_map(|(at, length)| self.constant(at, length))
        else {
            return Ok(None);
        };
        for (at, length) in lengths {
            if !self.are_equal(at, length, guess)? {
                return Ok(None);
            }
        }
        Ok(match terms.node(guess) {
            Node::Int(length) => length.try_into().ok(),
            _ => None,
        })
    }

    /// The literal that an integer equals on an arrival, if the conditions say so plainly.
    fn constant(&self, arrival: usize, term: Term) -> Option<Term> {
        let terms = &self.paths.terms;
        let is_literal = |term| matches!(terms.node(term), Node::Int(_));
        if is_literal(term) {
            return Some(term);
        }
        let mut known = HashMap::new();
        for (condition, _) in self.arrivals[arrival].iter().filter(|it| it.1) {
            if let Node::Apply(Equal, sides) = terms.node(*condition) {
                let pairs = [(sides[0], sides[1]), (sides[1], sides[0])];
                known.extend(pairs.into_iter().filter(|it| is_literal(it.1)));
            }
        }
        // Operands are earlier terms than what is made of them.
        let (mut sums, mut pending) = (BTreeMap::new(), vec![term]);
        while let Some(term) = pending.pop() {
            match terms.node(term) {
                _ if known.contains_key(&term) || sums.contains_key(&term) => {}
                Node::Int(_) => drop(known.insert(term, term)),
                Node::Apply(function @ (Sum | Difference | Minimum), operands) => {
                    pending.extend(&operands);
                    sums.insert(term, (function, operands));
                }
                _ => return None,
            }
        }
        for (sum, (function, operands)) in sums {
            known.insert(
                sum,
                terms.apply(function, &[known[&operands[0]], known[&operands[1]]]),
            );
        }
        Some(known[&term]).filter(|it| is_literal(*it))
    }
}
