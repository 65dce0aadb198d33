//! The keys that both kinds of job have: retries, the time-out and the window.

use engine_contract::Zone;
use engine_contract::value::calendar::SECOND;

use super::Resolver;
use crate::spec::{JobKeys, WindowKeys};
use crate::window::wall;
use crate::{Common, Role, Span, Window};

fn at_least(micros: i64, help: &'static str) -> impl Fn(&str) -> Result<Span, &'static str> {
    move |text| Span::parse(text).and_then(|span| if span.micros() >= micros { Ok(span) } else { Err(help) })
}

impl Resolver<'_, '_> {
    /// `link` is the one whose clock the job goes by.
    pub(super) fn common(&mut self, keys: &JobKeys, link: Option<&str>) -> Common {
        Common {
            name: self.name.into(),
            state_id: keys.state_id.clone(),
            retries: keys.retries.unwrap_or(0).into(),
            timeout: self
                .item
                .parse("timeout", keys.timeout.as_ref(), at_least(1, "write a duration above 0"))
                .map(Span::duration),
            window: keys.window.as_ref().and_then(|window| self.window(window, link)),
            role: Role::Apply,
        }
    }

    fn window(&mut self, keys: &WindowKeys, link: Option<&str>) -> Option<Window> {
        let needed = [
            ("column", keys.column.is_some() || self.item.has("sql"), "created_at"),
            ("every", keys.every.is_some(), "1d"),
            ("first", keys.first.is_some(), "2024-01-01 09:00"),
        ];
        for (key, _, example) in needed.into_iter().filter(|(_, given, _)| !given) {
            let message = format!("job `{}` has no `window.{key}`", self.name);
            self.item.fault(&format!("window.{key}"), message, format!("add one, such as `{key}: {example}`"));
        }
        let zone = self.item.parse("window.timezone", keys.timezone.as_ref(), Zone::parse);
        let zone = zone.or_else(|| self.links.get(link?)?.timezone.clone()).unwrap_or_default();
        let every =
            self.item.parse("window.every", keys.every.as_ref(), at_least(SECOND, "write a duration of `1s` or more"));
        let form = "write a date, or a time such as `2024-01-01 09:00`";
        let first = self.item.parse("window.first", keys.first.as_ref(), |text| wall(text, &zone).ok_or(form));
        let delay = self.item.parse("window.delay", keys.delay.as_ref(), Span::parse).map_or(0, Span::micros);
        Some(Window { column: keys.column.clone(), every: every?, first: first?, zone, delay })
    }

    /// `path` holds a cursor or a mark.
    pub(super) fn refuse_beside_window(&mut self, path: &str) {
        if self.item.has("window") {
            let message = format!("job `{}` has a window, so it has no cursor, `last_run` or `this_run`", self.name);
            self.item.fault(path, message, "use `<< window.start >>` and `<< window.end >>`, or remove `window`");
        }
    }
}
