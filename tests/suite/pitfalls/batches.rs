use burn_gnn::prelude::*;
use burn_gnn_tests::{assert_close, column, on_every_target};

use super::{gcn, graph, pairs};

#[test]
fn empty_members_keep_their_rows() {
    on_every_target(|device| {
        let members =
            [graph(2, &[(1, 0)], device), graph(0, &[], device), graph(1, &[], device), graph(0, &[], device)];
        let batch = Graph::batch(&members).unwrap();
        let expected =
            [(Reduce::Sum, [4., 0., 5., 0.]), (Reduce::Mean, [2., 0., 5., 0.]), (Reduce::Max, [3., 0., 5., 0.])];
        for (reduce, expected) in expected {
            assert_close(
                GlobalPoolConfig::new(reduce).init().forward(column(&[1., 3., 5.], device), &batch),
                &expected,
            );
        }
        for batch in [batch.clone(), batch.merge_duplicates().0] {
            assert!(batch.unbatch().iter().map(Graph::topology).eq(members.iter().map(Graph::topology)));
        }
    });
}

#[test]
fn node_ids_shift_by_the_sizes_before_them() {
    on_every_target(|device| {
        let batch = Graph::batch(&[2, 3, 2].map(|nodes| graph(nodes, &[(0, 1)], device))).unwrap();
        assert_eq!(pairs(&batch), [(0, 1), (2, 3), (5, 6)]);
        assert_eq!(batch.membership().as_slice(), [0, 0, 1, 1, 1, 2, 2]);
        let x = column(&[1., 2., 1., 2., 9., 1., 2.], device);
        assert_close(gcn().init(device).forward(x, &batch), &[1., 1.7071, 1., 1.7071, 9., 1., 1.7071]);
    });
}
