//! One HTML file with no script and nothing to fetch. The template escapes every value.

use std::collections::BTreeMap;

use anyhow::Result;
use askama::Template;

use super::RunView;
use super::changes::{self, Bullet};
use super::chart::Chart;
use super::view::{CaseOnHostView, SkillFate};
use super::words::{self, mark};
use crate::verdict::variant::VariantLabels;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    view: &'a RunView,
}

pub fn render(view: &RunView) -> Result<String> {
    Ok(Page { view }.render()?)
}

/// The template puts this around each value from a receipt, before its own escaping.
fn printable(text: impl AsRef<str>) -> String {
    words::printable(text.as_ref()).into_owned()
}

impl Page<'_> {
    fn changes(&self) -> Vec<Bullet> {
        let mut bullets = self.view.other_headlines().to_vec();
        match &self.view.changes {
            Some(comparison) => bullets.extend(changes::all(comparison)),
            None => bullets.push(Bullet::neutral("This is the first run of these cases.")),
        }
        if bullets.is_empty() {
            bullets.push(Bullet::neutral("Nothing new since the run before."));
        }
        bullets
    }

    fn chart_of(&self, case_on_host: &CaseOnHostView) -> Chart {
        let history = &self.view.history;
        Chart::new(&history.runs, &history.line_of(&case_on_host.key))
    }

    /// For each variant, a chart of all its cases together.
    fn trends(&self) -> BTreeMap<String, Chart> {
        let history = &self.view.history;
        let labels = VariantLabels::as_asked(self.view.judged().map(|case| &case.key.variant));
        let mut points = BTreeMap::<_, Vec<_>>::new();
        for case_on_host in self.view.judged() {
            points
                .entry(labels.get(&case_on_host.key.variant))
                .or_default()
                .extend(history.line_of(&case_on_host.key));
        }
        points
            .into_iter()
            .map(|(label, points)| (label, Chart::new(&history.runs, &points)))
            .collect()
    }

    fn share_in_words(&self, fate: &SkillFate) -> String {
        if let Some(words) = fate.switch_in_words() {
            return words.to_owned();
        }
        match (fate.percent(), fate.shown) {
            (Some(percent), _) => format!("{percent}%"),
            (None, Some(shown)) => shown.to_string(),
            (None, None) => "not observed".to_owned(),
        }
    }

    /// A bullet's mark, and its CSS class.
    fn mark_and_class(&self, bullet: &Bullet) -> (char, String) {
        match bullet.outcome {
            Some(outcome) => (mark(outcome), outcome.to_string()),
            None => ('·', String::new()),
        }
    }
}
