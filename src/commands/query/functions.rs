//! `median(x)` and `percentile(x, p)`, which the bundled SQLite is built without.

use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::{Connection, Error, Result};

use crate::base::stats::quantile;
use crate::base::text::{Text, text};

pub fn register(database: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8
        | FunctionFlags::SQLITE_DETERMINISTIC
        | FunctionFlags::SQLITE_INNOCUOUS;
    database.create_window_function("median", 1, flags, Percentile)?;
    database.create_window_function("percentile", 2, flags, Percentile)
}

struct Percentile;

struct Sample {
    values: Vec<f64>,
    percent: f64,
}

fn misuse(message: Text) -> Error {
    Error::UserFunctionError(crate::base::error::pack(message).into())
}

/// Null is skipped, as by every aggregate.
fn value(context: &Context) -> Result<Option<f64>> {
    context.get(0).map_err(|_| {
        misuse(text!(
            "median and percentile take numbers, and got text",
            "median 和 percentile 只接受数字，传入的却是文本"
        ))
    })
}

fn percent(context: &Context) -> Result<f64> {
    let percent = if context.len() == 1 { Some(50.0) } else { context.get(1).ok() };
    let percent = percent.filter(|it| (0.0..=100.0).contains(it));
    percent.ok_or_else(|| {
        misuse(text!(
            "the second argument of percentile is a number from 0 to 100",
            "percentile 的第二个参数应为 0 到 100 之间的数"
        ))
    })
}

impl Aggregate<Sample, Option<f64>> for Percentile {
    fn init(&self, context: &mut Context) -> Result<Sample> {
        Ok(Sample { values: Vec::new(), percent: percent(context)? })
    }

    fn step(&self, context: &mut Context, sample: &mut Sample) -> Result<()> {
        if percent(context)? != sample.percent {
            return Err(misuse(text!(
                "the second argument of percentile must be the same for all rows",
                "percentile 的第二个参数在所有行中必须相同"
            )));
        }
        sample.values.extend(value(context)?);
        Ok(())
    }

    fn finalize(&self, _: &mut Context, mut sample: Option<Sample>) -> Result<Option<f64>> {
        self.value(sample.as_mut())
    }
}

impl WindowAggregate<Sample, Option<f64>> for Percentile {
    fn value(&self, sample: Option<&mut Sample>) -> Result<Option<f64>> {
        Ok(sample.filter(|it| !it.values.is_empty()).map(|Sample { values, percent }| {
            values.sort_by(f64::total_cmp);
            quantile(values, *percent / 100.0)
        }))
    }

    fn inverse(&self, context: &mut Context, sample: &mut Sample) -> Result<()> {
        let leaving = value(context)?;
        if let Some(position) = sample.values.iter().position(|&it| Some(it) == leaving) {
            sample.values.remove(position);
        }
        Ok(())
    }
}
