//! The faults of a file of hooks or servers in which a host finds no table at all.

use crate::collection::tables::{Flaw, Table};
use crate::facts::{Aspect, Fact, Fault, Key, Subject};
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::{Gap, PartKind};
use crate::verdict::finding::FindingCode;

/// The fault, at a line of the table's file.
pub fn located(fault: Fault, table: &Table, line: usize) -> Fault {
    Fault {
        file: Some(table.file.display().to_string()),
        ..fault.at_line(line)
    }
}

/// The claim that the host reads this table, where it does not work.
pub fn fault_of_flaw(table: &Table, takes_comments: bool) -> Option<(Key, Fact)> {
    let (fault, line) = match table.flaw.as_ref()? {
        Flaw::Syntax { line } | Flaw::Comment { line } => {
            (FindingCode::SettingsUnreadable.into(), *line)
        }
        Flaw::Key(key) => (FindingCode::KeyUnknown.about(key), table.line_of(&[key])),
        Flaw::NoSuchFile(path) => (
            FindingCode::SettingsFileMissing.about(path),
            table.line_of(&[path]),
        ),
    };
    let subject = Subject::new(PartKind::File, table.file.display().to_string());
    let aspect = Aspect::Field(fault.detail.clone().unwrap_or_default());
    let fact = if takes_comments && matches!(table.flaw, Some(Flaw::Comment { .. })) {
        Fact::NotObserved(Gap::HasComments)
    } else {
        Fact::Broken(located(fault, table, line))
    };
    Some((Key::new(subject, CheckKind::Context, aspect), fact))
}
