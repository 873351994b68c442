//! What `--schema` and `--list` print.

use super::named::{self, Absent, NamedQuery, Parameter};
use super::tables;
use crate::base::table::{Table, row};
use crate::base::text::{Language, Phrase};
use crate::output::terminal::{BOLD, DIM, paint, paint_lines, wrap};

const TIMES: Phrase = Phrase(
    "Columns that end in _us are microseconds, and start_us counts from the capture's start. Beside SQLite's functions there are median(x) and percentile(x, 0 to 100).",
    "以 _us 结尾的列单位为微秒，start_us 从采集开始时起算。除 SQLite 的函数外，还可使用 median(x) 和 percentile(x, 0 至 100)。",
);
const USE: Phrase = Phrase(
    "Run one as: msprof-analyze query -d PATH window from=40ms to=50ms. --sql prints its SQL.",
    "用法：msprof-analyze query -d PATH window from=40ms to=50ms。加 --sql 可输出对应的 SQL。",
);

/// A table's own row has no column.
pub fn schema_table(language: Language) -> Table {
    let mut rows = Table::new(["table", "column", "type", "description"]);
    for table in tables::ALL {
        rows.push(row![table.name, "", "", table.doc.get(language)]);
        for it in table.columns() {
            rows.push(row![table.name, it.name, it.kind.sql(), it.doc.get(language)]);
        }
    }
    rows
}

pub fn schema_text(language: Language) -> String {
    let mut out = wrap("", TIMES.get(language));
    for table in tables::ALL {
        out += &format!(
            "\n{}",
            wrap(&format!("{}  ", paint(BOLD, table.name)), table.doc.get(language))
        );
        let width = table.columns().map(|it| it.name.len()).max().unwrap_or(0);
        for it in table.columns() {
            out += &wrap(
                &format!("  {:width$}  {:7}  ", it.name, it.kind.sql()),
                it.doc.get(language),
            );
        }
    }
    out
}

pub fn list_table(language: Language) -> Table {
    let mut rows = Table::new(["name", "usage", "description", "sql"]);
    for it in &named::ALL {
        rows.push(row![it.name, it.synopsis(), it.doc.get(language), it.sql]);
    }
    rows
}

pub fn list_text(language: Language) -> String {
    let mut out = String::new();
    for query in &named::ALL {
        out +=
            &format!("{}\n{}", paint(BOLD, &query.synopsis()), wrap("  ", query.doc.get(language)));
        for it in query.parameters.iter().filter(|it| it.name != "limit") {
            out += &paint_lines(DIM, &wrap(&format!("    {:10}", it.name), it.doc.get(language)));
        }
    }
    out + "\n" + &wrap("", USE.get(language))
}

impl NamedQuery {
    /// `slowest name=NAME [limit=10]`
    pub fn synopsis(&self) -> String {
        let word = |&Parameter { name, absent, .. }: &Parameter| match absent {
            Absent::Refused => format!(" {name}={}", name.to_uppercase()),
            Absent::Null => format!(" [{name}={}]", name.to_uppercase()),
            Absent::Default(value) => format!(" [{name}={value}]"),
        };
        self.name.to_owned() + &String::from_iter(self.parameters.iter().map(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::testing::assert_generated;

    #[test]
    fn the_page_of_tables_is_current() {
        let mut page = format!(
            "# The tables of `query`\n\n`query --schema` prints the same. [The `query` page](query.md) says how to use them.\n\n{}\n",
            TIMES.0
        );
        for table in tables::ALL {
            page += &format!(
                "\n## {}\n\n{}.\n\n| Column | Type | Contents |\n|---|---|---|\n",
                table.name, table.doc.0
            );
            page.extend(
                table
                    .columns()
                    .map(|it| format!("| `{}` | {} | {} |\n", it.name, it.kind.sql(), it.doc.0)),
            );
        }
        assert_generated("docs/query-tables.md", page.as_bytes());
    }
}
