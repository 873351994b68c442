//! One worker's share of the captures.

use std::fmt;
use std::str::FromStr;

use crate::base::text::{Text, text};

/// Worker `index` of `count`, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

/// The variables for a worker's number and for the number of workers. An inner launcher comes
/// before an outer one: `mpirun` within a Slurm job inherits Slurm's variables too.
const LAUNCHERS: [(&str, &str); 3] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
];

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    pub fn owns(self, position: usize) -> bool {
        position % self.count == self.index
    }

    fn of(index: &str, count: &str) -> Result<Self, Text> {
        match (index.trim().parse(), count.trim().parse()) {
            (Ok(index), Ok(count)) if index < count => Ok(Self { index, count }),
            _ => Err(text!(
                "{index}/{count} is not I/N with I from 0 to N - 1",
                "{index}/{count} 无效，I/N 中的 I 应在 0 到 N - 1 之间"
            )),
        }
    }

    fn from_launcher(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Text> {
        // Training containers often preset torchrun's two names, so they alone prove no torchrun.
        let under_torchrun = variable("TORCHELASTIC_RUN_ID").is_some();
        let mut launchers = LAUNCHERS;
        launchers.rotate_left(usize::from(!under_torchrun));
        let numbers = |(index, count)| Some((variable(index)?, variable(count)?));
        let (index, count) = launchers.into_iter().find_map(numbers).ok_or(text!(
            "no launcher's variables are set; run under srun, mpirun or torchrun, or give I/N",
            "没有找到启动器的环境变量；请通过 srun、mpirun 或 torchrun 运行，或直接给出 I/N"
        ))?;
        Self::of(&index, &count)
    }
}

impl FromStr for Shard {
    type Err = Text;

    fn from_str(text: &str) -> Result<Self, Text> {
        match text.split_once('/') {
            Some((index, count)) => Self::of(index, count),
            None if text == "auto" => Self::from_launcher(|name| std::env::var(name).ok()),
            None => Err(text!("expected I/N, such as 0/4, or auto", "应为 I/N（如 0/4）或 auto")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn under(variables: &str) -> Result<String, Text> {
        let value = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        };
        Shard::from_launcher(value).map(|shard| shard.to_string())
    }

    #[test]
    fn the_innermost_launcher_numbers_the_workers() {
        let slurm = "SLURM_PROCID=1 SLURM_NTASKS=2";
        let (mpi, torch) = ("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", "RANK=5 WORLD_SIZE=8");
        assert_eq!(under(slurm).unwrap(), "1/2");
        assert_eq!(under(torch).unwrap(), "5/8");
        assert_eq!(under(&format!("{slurm} {mpi} {torch}")).unwrap(), "3/4");
        assert_eq!(under(&format!("{slurm} {torch} TORCHELASTIC_RUN_ID=a")).unwrap(), "5/8");
        assert!(under("RANK=0").is_err());
    }

    #[test]
    fn a_shard_outside_its_count_is_refused() {
        for text in ["4/4", "0/0", "-1/2", "1", "a/b"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
