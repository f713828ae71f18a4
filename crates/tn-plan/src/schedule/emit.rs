//! Gives every value its place, and writes the stages out.

use super::arena::{self, Need};
use super::fork::Unit;
use super::fuse::Group;
use super::graph::{Graph, Source, Strides, Value, stride_of};
use super::{Axis, Block, Place, Schedule, Stage, Step, Target};

/// Every tensor starts on a cache line.
const ALIGN_BYTES: usize = 64;

pub(super) fn schedule(graph: &Graph, units: &[Unit], strides: &[Strides], target: &Target) -> Schedule {
    let align = (ALIGN_BYTES / target.element_bytes).max(1);
    let given = |node: &super::graph::Node| match (&node.source, node.output) {
        (Source::Input { number, .. }, _) => Place::Input(*number),
        (_, Some(number)) => Place::Output(number),
        // Stays so only for an empty intermediate, which no step touches.
        _ => Place::Arena(0),
    };
    let mut places: Vec<Place> = graph.nodes.iter().map(given).collect();
    let mut scratch_len =
        |unit: &Unit| unit.groups.iter().map(|group| place_scratch(graph, group, align, &mut places)).max();
    let scratch: Vec<usize> = units.iter().map(|unit| scratch_len(unit).unwrap_or(0)).collect();

    let mut needs: Vec<Need> = scratch
        .iter()
        .enumerate()
        .map(|(at, len)| Need { len: len * target.in_phase(units[at].phase).threads, first: at, last: at })
        .collect();
    let mut need_of = vec![None; graph.nodes.len()];
    for (at, unit) in units.iter().enumerate() {
        for group in &unit.groups {
            for operand in group.steps.iter().flat_map(|&step| graph.operands(step)) {
                // What a later phase reads must last through all of that phase's repeats.
                let last = if graph.node(operand).phase == unit.phase { at } else { usize::MAX };
                if let Some(need) = need_of[operand.0].map(|need: usize| &mut needs[need]) {
                    need.last = need.last.max(last);
                }
            }
            if graph.node(group.root()).output.is_none() {
                need_of[group.root().0] = Some(needs.len());
                needs.push(Need { len: graph.size(group.root()) as usize, first: at, last: at });
            }
        }
    }
    let (offsets, arena_len) = arena::place(&needs, align);
    for (place, need) in places.iter_mut().zip(need_of) {
        *place = need.map_or(*place, |need| Place::Arena(offsets[need]));
    }

    let mut phases = [const { Vec::new() }; 3];
    let steps = |group: &Group| {
        group.steps.iter().map(|&value| step(graph, group, value, strides, &places)).collect()
    };
    for (at, unit) in units.iter().enumerate() {
        let block =
            |group: &Group| Block { chunks: group.loops.iter().map(|l| l.1).collect(), steps: steps(group) };
        phases[unit.phase as usize].push(match &unit.groups[..] {
            [group] if group.steps.len() == 1 => {
                Stage::Step(step(graph, group, group.root(), strides, &places))
            }
            groups => Stage::Blocks {
                blocks: groups.iter().map(block).collect(),
                scratch_offset: offsets[at],
                scratch_len: scratch[at],
                threads: target.in_phase(unit.phase).threads,
            },
        });
    }
    Schedule { phases, arena_len }
}

/// Places the intermediates of `group` in a scratch area, and returns its length.
fn place_scratch(graph: &Graph, group: &Group, align: usize, places: &mut [Place]) -> usize {
    let inner = &group.steps[..group.steps.len() - 1];
    if inner.is_empty() {
        return 0;
    }
    let need = |(at, &value)| Need { len: group.size(graph, value) as usize, first: at, last: at };
    let mut needs: Vec<Need> = inner.iter().enumerate().map(need).collect();
    // Each place holds the step's position until the offsets are known.
    inner.iter().enumerate().for_each(|(at, value)| places[value.0] = Place::Scratch(at));
    for (at, &step) in group.steps.iter().enumerate() {
        for operand in graph.operands(step) {
            if let Place::Scratch(position) = places[operand.0] {
                needs[position].last = at;
            }
        }
    }
    let (offsets, len) = arena::place(&needs, align);
    inner.iter().zip(offsets).for_each(|(value, offset)| places[value.0] = Place::Scratch(offset));
    len
}

fn step(graph: &Graph, group: &Group, value: Value, strides: &[Strides], places: &[Place]) -> Step {
    let mut operands = graph.operands(value);
    let a = operands.next().expect("a step has an operand");
    let b = operands.next();
    let looped = group.loops.iter().map(|l| l.0);
    let others = graph.step_modes(value).into_iter().filter(|&mode| group.loops.iter().all(|l| l.0 != mode));
    let axis = |mode| Axis {
        extent: graph.extents[mode],
        strides: [Some(a), b, Some(value)]
            .map(|held| held.map_or(0, |held| stride_of(&strides[held.0], mode))),
    };
    let conj = |held: Option<Value>| {
        held.is_some_and(|held| matches!(graph.node(held).source, Source::Input { conj: true, .. }))
    };
    let modes: Vec<usize> = looped.chain(others).collect();
    Step {
        value,
        axes: modes.iter().copied().map(axis).collect(),
        modes,
        a: places[a.0],
        b: b.map(|b| places[b.0]),
        result: places[value.0],
        conj: [conj(Some(a)), conj(b)],
    }
}
