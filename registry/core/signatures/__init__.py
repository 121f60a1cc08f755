"""Operations on whole signatures: comparing, inspecting and writing them."""
