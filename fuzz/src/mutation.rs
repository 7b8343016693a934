//! Changing JSON so that it stays JSON. Most changes to its bytes get no further than serde.

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use serde_json::Value;

use crate::input::{join, split};

/// For `fuzz_mutator!`. A third of its changes are libFuzzer's own.
pub fn mutate(buffer: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    let changed = (random.u8(..3) > 0).then(|| change_a_part(&buffer[..size], &mut random));
    match changed.flatten().filter(|it| it.len() <= max_size) {
        Some(changed) => {
            buffer[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => fuzzer_mutate(buffer, size, max_size),
    }
}

fn change_a_part(input: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let mut parts = split(input);
    let index = random.usize(..parts.len());
    let mut json: Value = serde_json::from_slice(parts[index]).ok()?;
    let count = nodes(&json).len();
    let donor = nodes(&json)[random.usize(..count)].clone();
    change(nth(&mut json, &mut random.usize(..count))?, donor, random)?;
    let text = json.to_string();
    parts[index] = text.as_bytes();
    Some(join(&parts))
}

fn change(node: &mut Value, donor: Value, random: &mut Rng) -> Option<()> {
    match (random.u8(..4), node) {
        (0, node) => *node = donor,
        (1, Value::Array(items)) => drop(items.remove(random.choice(0..items.len())?)),
        (2, Value::Array(items)) => items.push(random.choice(&*items)?.clone()),
        (_, Value::Array(items)) => items.insert(random.usize(..=items.len()), donor),
        (1, Value::Object(members)) => {
            let name = random.choice(members.keys())?.clone();
            members.remove(&name);
        }
        (_, Value::Object(members)) => {
            let (name, value) = random.choice(donor.as_object()?)?;
            members.insert(name.clone(), value.clone());
        }
        (_, Value::String(text)) => *text = mutated(text),
        (_, Value::Bool(flag)) => *flag = !*flag,
        (_, node) => *node = mutated(&node.to_string()).parse().ok()?,
    }
    Some(())
}

fn mutated(text: &str) -> String {
    let (mut bytes, room) = (text.as_bytes().to_vec(), text.len() + 32);
    bytes.resize(room, 0);
    let size = fuzzer_mutate(&mut bytes, text.len(), room);
    String::from_utf8_lossy(&bytes[..size]).into_owned()
}

/// A value and all that it holds.
pub fn nodes(json: &Value) -> Vec<&Value> {
    let (mut all, mut next) = (vec![json], 0);
    while let Some(&node) = all.get(next) {
        match node {
            Value::Array(items) => all.extend(items),
            Value::Object(members) => all.extend(members.values()),
            _ => {}
        }
        next += 1;
    }
    all
}

fn nth<'a>(json: &'a mut Value, left: &mut usize) -> Option<&'a mut Value> {
    let Some(fewer) = left.checked_sub(1) else {
        return Some(json);
    };
    *left = fewer;
    match json {
        Value::Array(items) => items.iter_mut().find_map(|it| nth(it, left)),
        Value::Object(members) => members.values_mut().find_map(|it| nth(it, left)),
        _ => None,
    }
}
