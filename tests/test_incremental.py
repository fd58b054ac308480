def test_smoke(either_tree):
    t = either_tree
    assert t.build().shards == {"up_to_date": 6}
    t.replace("ops/common/op_kernel/shared.h", "1", "2")
    assert t.build().compiled_ops == {"alpha", "beta"}
    t.assert_clean()
