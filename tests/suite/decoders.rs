//! Decoders against their formulas in Burn's own operations.

use burn::{prelude::*, tensor::Distribution};
use burn_gnn::{graph::End, prelude::*};
use burn_gnn_tests::{assert_close, devices, tangle, values};

const RELATIONS: usize = 40;

fn check<D: Decoder>(
    decoder: D,
    [nodes, count]: [usize; 2],
    device: &Device,
    formula: impl Fn(&D, [Tensor<2>; 2], Tensor<1, Int>) -> Tensor<2>,
    parameter: impl Fn(&D) -> Option<Tensor<2>>,
) {
    let x = Tensor::<2>::random([nodes, 3], Distribution::Uniform(-0.5, 0.5), device).require_grad();
    let pairs = Graph::from_edges(nodes, tangle(nodes, nodes, count), device).unwrap();
    let relations = Index::new(RELATIONS, (0..count).map(|pair| pair / 3 % RELATIONS), device).unwrap();
    let ends = [pairs.sources(), pairs.targets()].map(|end| x.clone().select(0, end.to_tensor()));
    let outcome = |scores: Tensor<2>| {
        let grads = scores.clone().square().sum().backward();
        Vec::from_iter(
            [x.clone()]
                .into_iter()
                .chain(parameter(&decoder))
                .map(|leaf| leaf.grad(&grads).unwrap())
                .chain([scores]),
        )
    };
    for (found, expected) in outcome(decoder.forward(x.clone(), &pairs, &relations)).into_iter().zip(outcome(formula(
        &decoder,
        ends,
        relations.to_tensor(),
    ))) {
        assert_close(found, &values(expected));
    }

    let (decoder, x) = (decoder.valid(), x.without_autodiff().narrow(0, 0, 5));
    for end in [End::Source, End::Target] {
        let listed = (0..2).flat_map(|known| {
            (0..5).map(move |candidate| if end == End::Target { (known, candidate) } else { (candidate, known) })
        });
        let each = decoder.forward(
            x.clone(),
            &Graph::from_edges(5, listed, device).unwrap(),
            &Index::new(RELATIONS, [[7; 5], [2; 5]].concat(), device).unwrap(),
        );
        assert_close(
            decoder.score_all(
                x.clone().narrow(0, 0, 2),
                &Index::new(RELATIONS, [7, 2], device).unwrap(),
                x.clone(),
                end,
            ),
            &values(each),
        );
    }
}

#[test]
fn dot_product() {
    for device in &devices() {
        check(DotProduct::new(), [6, 20], device, |_, [sources, targets], _| (sources * targets).sum_dim(1), |_| None);
    }
}

#[test]
fn dist_mult_in_one_chunk_and_in_several() {
    let sizes = devices()
        .into_iter()
        .map(|device| (device, [6, 20]))
        .chain([(Device::flex().autodiff(), [3000, 60_000])]);
    for (device, size) in sizes {
        let formula = |decoder: &DistMult, [sources, targets]: [Tensor<2>; 2], relations| {
            (sources * decoder.weight.val().select(0, relations) * targets).sum_dim(1)
        };
        check(DistMultConfig::new(3, RELATIONS).init(&device), size, &device, formula, |decoder| {
            Some(decoder.weight.val())
        });
    }
}

#[test]
fn mlp() {
    for device in &devices() {
        let formula = |decoder: &MlpDecoder, [sources, targets]: [Tensor<2>; 2], relations: Tensor<1, Int>| {
            let one_hot = Tensor::<2>::eye(RELATIONS, device).select(0, relations);
            decoder
                .network
                .forward(Tensor::cat(vec![sources.clone(), targets.clone(), sources * targets, one_hot], 1))
        };
        check(
            MlpDecoderConfig::new(3, 4).with_relations(Some(RELATIONS)).init(device),
            [6, 20],
            device,
            formula,
            |decoder| Some(decoder.network.linears[0].weight.val()),
        );
    }
}
