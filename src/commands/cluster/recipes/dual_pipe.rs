//! The order in which a stage of DualPipeV runs its passes. Each stage holds two parts of the model.

/// The passes of a stage, each with its name and the period of the schedule that it is in. The
/// first part's micro-batches are numbered from 0, and the second's go on from there. `None` if there
/// are too few micro-batches for this schedule, or more than `most`.
pub fn schedule(
    stage: u32,
    stages: u32,
    micro_batches: u32,
    most: usize,
) -> Option<Vec<(String, u32)>> {
    let after = stages.checked_sub(stage + 1)?;
    let steady = micro_batches.checked_sub(stages.checked_mul(2)?)? + stage + 1;
    if micro_batches as usize > most {
        return None;
    }
    let mut order = Order {
        passes: Vec::new(),
        period: 0,
        forward: [0, micro_batches],
        backward: [0, micro_batches],
        has_head: stage == 0,
    };
    (0..2 * after).for_each(|_| order.forward(0, ""));
    order.period = 1;
    for _ in 0..=stage {
        order.forward(0, "");
        order.forward(1, "");
    }
    order.period = 2;
    for _ in 0..after {
        // The gradients of the inputs and of the weights are apart here.
        order.logits();
        order.push(format!("{}b", order.backward[1]));
        order.backward(1, "w");
        order.forward(1, "");
    }
    order.period = 3;
    for round in 0..steady {
        order.logits();
        if after == 0 && round == 0 {
            order.forward(0, "F");
            order.backward(1, "B");
        } else {
            order.overlapped(0);
        }
        order.overlapped(1);
    }
    order.period = 4;
    for _ in 0..after {
        order.logits();
        order.backward(1, "B");
        order.overlapped(1);
    }
    for turn in 0..=stage + stages {
        order.period = if turn <= stage { 5 } else { 6 };
        let is_left = |part: usize| order.backward[part] < micro_batches * (part as u32 + 1);
        let part = usize::from(if turn % 2 == 0 { is_left(1) } else { !is_left(0) });
        if turn == 0 {
            order.logits();
        }
        order.backward(part, "B");
    }
    Some(order.passes)
}

struct Order {
    passes: Vec<(String, u32)>,
    period: u32,
    /// By part: the next micro-batch.
    forward: [u32; 2],
    backward: [u32; 2],
    /// The model ends on the stage where it begins.
    has_head: bool,
}

impl Order {
    fn push(&mut self, name: String) {
        self.passes.push((name, self.period));
    }

    fn logits(&mut self) {
        if self.has_head {
            self.push("logits".into());
        }
    }

    fn forward(&mut self, part: usize, suffix: &str) {
        self.push(format!("{}{suffix}", self.forward[part]));
        self.forward[part] += 1;
    }

    fn backward(&mut self, part: usize, suffix: &str) {
        self.push(format!("{}{suffix}", self.backward[part]));
        self.backward[part] += 1;
    }

    /// One part's forward pass together with the other's backward pass.
    fn overlapped(&mut self, part: usize) {
        self.push(format!("{}F+{}B", self.forward[part], self.backward[1 - part]));
        self.forward[part] += 1;
        self.backward[1 - part] += 1;
    }
}
