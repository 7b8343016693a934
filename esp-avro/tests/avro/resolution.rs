//! Reading what another schema wrote.

use std::collections::BTreeMap;

use esp_avro::{Limits, Reader, Schema};
use esp_derive::Data;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::codec::{
    array, assert_refused, assert_round_trip, evolve, json_of, longs, parse, read, record, write,
};
use crate::samples::{Order, Status, Tree, order, seeded};

#[derive(Data, Debug, PartialEq)]
#[data(name = "bank.Entry")]
enum Entry {
    Debit { cents: i64 },
    Credit { cents: i64 },
}

fn entry(name: &str) -> Value {
    record(name, [("cents", json!("long"))])
}

#[test]
fn of_two_records_with_the_same_fields_the_one_written_is_read() {
    let credit = Entry::Credit { cents: 5 };
    assert_round_trip(&credit);
    let swapped = json!([entry("bank.Entry.Credit"), entry("bank.Entry.Debit")]);
    assert_eq!(read::<Entry>(&swapped, &longs(&[0, 5])).unwrap(), credit);
    let foreign = json!(["null", entry("other.Debit"), entry("other.Credit")]);
    assert_eq!(read::<Entry>(&foreign, &longs(&[2, 5])).unwrap(), credit);
    assert_eq!(read::<Entry>(&entry("Credit"), &[10]).unwrap(), credit);
}

#[test]
fn a_full_name_wins_over_an_unqualified_one() {
    #[derive(Data, Debug, PartialEq)]
    #[data(name = "Refund")]
    enum Refund {
        #[data(name = "card.Refund")]
        Card { cents: i64 },
        #[data(name = "loan.Refund")]
        Loan { cents: i64 },
    }
    let loan = read::<Refund>(&entry("loan.Refund"), &[2]);
    assert_eq!(loan.unwrap(), Refund::Loan { cents: 1 });
    let ambiguous = read::<Refund>(&entry("gift.Refund"), &[2]);
    assert_refused(ambiguous, None, "does not match");

    let twins = json!([entry("fee.Debit"), entry("bank.Entry.Debit")]);
    assert!(read::<Entry>(&twins, &longs(&[1, 5])).is_ok());
    assert_refused(read::<Entry>(&twins, &longs(&[0, 5])), None, "no match");
}

#[test]
fn a_new_symbol_in_a_record_in_a_union_is_read_as_the_default() {
    #[derive(Data, Debug, PartialEq)]
    #[data(name = "Update")]
    enum Update {
        Removed,
        Changed { status: Status },
    }
    let status = json!({"type": "enum", "name": "Status", "symbols": ["PAID", "DISPUTED"]});
    let writer = json!(["null", record("Update.Changed", [("status", status)])]);
    for (symbol, status) in [(0, Status::Paid), (1, Status::Unknown)] {
        let update = read::<Option<Update>>(&writer, &longs(&[1, symbol]));
        assert_eq!(update.unwrap(), Some(Update::Changed { status }));
    }
    let beyond = read::<Option<Update>>(&writer, &longs(&[1, 2]));
    assert_refused(beyond, Some("status"), "its schema lacks");
}

#[test]
fn a_new_symbol_without_a_default_fails_only_its_own_datums() {
    #[derive(Data, Debug, PartialEq)]
    #[data(name = "Verdict")]
    enum Verdict {
        Yes,
    }
    let writer = json!({"type": "enum", "name": "Verdict", "symbols": ["Yes", "Secret"]});
    assert_eq!(read::<Verdict>(&writer, &[0]).unwrap(), Verdict::Yes);
    let error = read::<Verdict>(&writer, &[2]).unwrap_err();
    assert!(!format!("{error} {error:?}").contains("Secret"));
}

#[derive(Data, Debug, PartialEq)]
#[data(name = "bank.Transfer", alias = "Payment")]
struct Transfer {
    #[data(alias = "sum", default)]
    amount: i64,
    fee: i64,
}

#[test]
fn a_field_renamed_with_an_alias_keeps_its_value() {
    let expected = Transfer { amount: 9, fee: 1 };
    let old = record(
        "bank.Payment",
        [("fee", json!("int")), ("sum", json!("int"))],
    );
    assert_eq!(read::<Transfer>(&old, &longs(&[1, 9])).unwrap(), expected);

    let fields = ["sum", "amount", "fee"].map(|name| (name, json!("long")));
    let both = read::<Transfer>(&record("Transfer", fields), &longs(&[4, 9, 1]));
    assert_eq!(both.unwrap(), expected);
}

#[test]
fn an_alias_of_an_enum_or_a_variant_keeps_old_branches() {
    #[derive(Data, Debug, PartialEq)]
    #[data(name = "bank.Posting", alias = "Entry")]
    enum Posting {
        #[data(alias = "Debit")]
        Out {
            cents: i64,
        },
        Credit {
            cents: i64,
        },
    }
    let old = vec![Entry::Debit { cents: 1 }, Entry::Credit { cents: 2 }];
    let new = [Posting::Out { cents: 1 }, Posting::Credit { cents: 2 }];
    assert_eq!(evolve::<_, Vec<Posting>>(&old).unwrap(), new);
}

#[test]
fn two_longs_in_the_other_order_are_another_schema_and_are_read_by_name() {
    let fields = ["fee", "amount"].map(|name| (name, json!("long")));
    let swapped = record("bank.Transfer", fields);
    assert_ne!(
        parse(&swapped.to_string()).unwrap().fingerprint(),
        Schema::of::<Transfer>().unwrap().fingerprint()
    );
    let transfer = read::<Transfer>(&swapped, &longs(&[1, 9]));
    assert_eq!(transfer.unwrap(), Transfer { amount: 9, fee: 1 });
}

#[test]
fn schemas_that_cannot_agree_are_refused_before_any_datum() {
    let resolve = |item| Reader::<Vec<Transfer>>::new(&parse(&array(item).to_string()).unwrap());
    let with_fee = |kind| resolve(record("Transfer", [("fee", kind)]));
    assert_refused(resolve(record("Transfer", [])), Some("[*].fee"), "lacks");
    assert_refused(with_fee(json!("double")), Some("[*].fee"), "double");
    assert_refused(
        with_fee(json!(["null", "string"])),
        Some("[*].fee"),
        "union",
    );
    assert_refused(resolve(entry("Refund")), Some("[*]"), "`Refund`");
}

#[test]
fn numbers_are_promoted_and_never_demoted() {
    assert_eq!(evolve::<_, i64>(&-3_i32).unwrap(), -3);
    assert_eq!(evolve::<_, f32>(&-3_i64).unwrap(), -3.0);
    assert_eq!(evolve::<_, f64>(&1.5_f32).unwrap(), 1.5);
    assert_refused(evolve::<_, i32>(&1_i64), None, "does not match");
    assert_refused(evolve::<_, f32>(&1_f64), None, "does not match");
    assert_refused(evolve::<_, i64>(&1_f32), None, "does not match");
}

#[test]
fn strings_and_bytes_are_read_as_each_other() {
    assert_eq!(evolve::<_, Vec<u8>>(&"é".to_owned()).unwrap(), [0xc3, 0xa9]);
    assert_eq!(evolve::<_, String>(&vec![0xc3_u8, 0xa9]).unwrap(), "é");
    assert_refused(evolve::<_, String>(&vec![0xc3_u8]), None, "UTF-8");
}

#[test]
fn a_fixed_of_any_name_is_read_if_its_size_is_right() {
    let writer = json!({"type": "fixed", "name": "Crc", "size": 2});
    assert_eq!(read::<[u8; 2]>(&writer, &[1, 2]).unwrap(), [1, 2]);
    assert_refused(read::<[u8; 3]>(&writer, &[1, 2]), None, "size 2");
}

#[test]
fn a_value_moves_into_and_out_of_a_union() {
    assert_eq!(evolve::<_, Option<i64>>(&4_i32).unwrap(), Some(4));
    assert_eq!(evolve::<_, i64>(&Some(4_i32)).unwrap(), 4);
    assert_refused(evolve::<_, i64>(&None::<i32>), None, "no match");
    assert_eq!(read::<Option<i64>>(&json!("null"), &[]).unwrap(), None);
    let null_last = json!(["long", "null"]);
    assert_eq!(read::<Option<i64>>(&null_last, &[0, 8]).unwrap(), Some(4));
    assert_eq!(read::<Option<i64>>(&null_last, &[2]).unwrap(), None);
}

#[test]
fn an_empty_union_agrees_with_any_type_and_has_no_datum() {
    let writer = array(json!([]));
    assert_eq!(read::<Vec<i64>>(&writer, &[0]).unwrap(), [0_i64; 0]);
    assert_refused(read::<Vec<i64>>(&writer, &[2, 0, 0]), Some("[0]"), "lacks");
}

#[test]
fn a_branch_that_the_writer_lacks_is_refused_though_the_reader_has_it() {
    let writer = json!([entry("bank.Entry.Debit")]);
    assert_refused(read::<Entry>(&writer, &longs(&[1, 5])), None, "lacks");
}

#[test]
fn blocks_may_be_many_and_may_give_their_size() {
    let datum = longs(&[-2, 2, 7, 8, 1, 9, 0]);
    let writer = array(json!("long"));
    assert_eq!(read::<Vec<i64>>(&writer, &datum).unwrap(), [7, 8, 9]);

    let skipping = record("Transfer", [("old", writer.clone()), ("fee", json!("int"))]);
    let transfer = read::<Transfer>(&skipping, &[datum, longs(&[3])].concat());
    assert_eq!(transfer.unwrap().fee, 3);

    let map = json!({"type": "map", "values": "int"});
    let entries = read::<BTreeMap<String, f64>>(&map, &[1, 6, 2, b'a', 4, 0]);
    assert_eq!(entries.unwrap(), BTreeMap::from([("a".into(), 2.0)]));

    let false_size = read::<Vec<i64>>(&writer, &longs(&[-2, 1, 7, 8, 0]));
    assert_refused(false_size, None, "size that it declares");
}

#[test]
fn a_recursive_type_is_resolved_at_every_level() {
    let fields = [("mark", json!("int")), ("right", json!(["Tree", "null"]))];
    let tree = read::<Tree>(&record("Tree", fields), &longs(&[1, 0, 2, 1])).unwrap();
    let (left, right) = (None, None);
    assert_eq!(tree.right, Some(Box::new(Tree { left, right })));
}

#[test]
fn referenced_types_are_resolved() {
    let debit = entry("bank.Entry.Debit").to_string();
    let text = array(json!(["null", "bank.Entry.Debit"])).to_string();
    let limits = Limits::default();
    let writer = Schema::parse(&text, &[&debit], &limits).unwrap();
    let reader = Reader::<Vec<Entry>>::new(&writer).unwrap();
    let entries = reader.read(&longs(&[1, 1, 5, 0]), &limits).unwrap();
    assert_eq!(entries, [Entry::Debit { cents: 5 }]);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_field_of_any_kind_is_skipped_and_the_rest_is_kept(dropped in order(), kept in order()) {
        let mut writer = json_of::<Order>();
        let extra = json!({"name": "previous", "type": ["null", "com.acme.Order"]});
        writer["fields"].as_array_mut().unwrap().push(extra);
        let datum = [write(&kept), vec![2], write(&dropped), vec![0]].concat();
        prop_assert_eq!(read::<Order>(&writer, &datum).unwrap(), kept);
    }
}
