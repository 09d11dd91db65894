testthat::test_check("turntree")
